"""A Laplacian's lowest eigenvectors by matrix products alone, which ONNX and CUDA graphs can hold."""

import torch
from torch import Tensor

from audiograph.graph.spectrum import diagonal_matrix

STEPS = 40
NESTED_STEPS = 32  # fewer, as K eigenvalues lie further apart than N
MARGIN = 1e-3  # keeps eigenvalues off 0 and 1, where rounding could push one out and the steps would blow it up
SLACK = 0.1  # of the trace
TIE = 1e-6  # scores this close count as equal, so that rounding does not choose between mirrored nodes
LOOSE_TIE = 1e-3  # where any large pivot will do; it also covers the magnified rounding of a ring's projector


def purified_embedding(laplacian: Tensor, mask: Tensor, in_use: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes in some basis of the K lowest eigenvectors, and how each leans on K pivots: both (B, K, N).

    `laplacian` is normalised. `in_use` (B, K) marks each graph's own K.
    """
    ranks = in_use.cumsum(1).to(laplacian.dtype)
    projector = purify(reversed_spectrum(laplacian / 2, mask), ranks[:, -1], STEPS)
    basis = pivoted_cholesky(projector, in_use.shape[1]) * in_use[..., None]

    # Within that basis, the projectors onto the 1, 2, …, K lowest eigenvectors are only K × K.
    small = basis @ laplacian @ basis.mT
    bound = small.abs().sum(2, keepdim=True).amax(1, keepdim=True).clamp(min=MARGIN)  # Gershgorin's
    nested = purify(reversed_spectrum(small / bound, in_use)[:, None], ranks, NESTED_STEPS)
    return basis, eliminate(basis, nested)


def reversed_spectrum(matrix: Tensor, real: Tensor) -> Tensor:
    """I − `matrix`, whose eigenvalues lie in [0, 1], shrunk by the margin. Padding keeps eigenvalue 0."""
    return diagonal_matrix(real.to(matrix.dtype) * (1 - MARGIN)) - matrix * (1 - 2 * MARGIN)


def purify(x: Tensor, rank: Tensor, steps: int) -> Tensor:
    """The projector onto the `rank` (…) highest eigenvectors of `x` (…, N, N), whose eigenvalues lie in [0, 1).

    Trace-correcting purification (Niklasson 2002): take X² if the trace is too large and 2X − X² if not.
    Eigenvalues that tie at the cut keep a share each, so no basis is chosen among them.
    """
    rank = rank[..., None, None]
    # Near the right trace the two steps alternate, which damps rounding errors; either alone would double them.
    for target in [rank - SLACK, rank + SLACK] * (steps // 2):
        square = x @ x
        x = square.addcmul(diagonal(x).sum(-1, keepdim=True) < target, x - square, value=2)
    return x


def pivoted_cholesky(matrix: Tensor, rank: int) -> Tensor:
    """F (B, rank, N) with FᵀF ≈ `matrix`."""
    rows = []
    for _ in range(rank):
        pivot = first_best(diagonal(matrix), LOOSE_TIE)
        column = column_at(matrix, pivot)
        column = column * column.gather(1, pivot).clamp(min=LOOSE_TIE).rsqrt()
        matrix = matrix.addcmul(column, column.mT, value=-1)
        rows.append(column.mT)
    return torch.cat(rows, dim=1)


def eliminate(basis: Tensor, nested: Tensor) -> Tensor:
    """Gauss-Jordan elimination of the eigenvectors, lowest first, as (B, K, N) weights of the K pivots.

    The first k pivots leave nothing of the first k eigenvectors, so projector k + 1 of `nested` (B, K, K, K)
    sees only what is left of the next one. The next pivot is the node where that is largest.
    """
    clusters = basis.shape[1]
    units = torch.eye(2 * clusters, dtype=basis.dtype, device=basis.device)[..., None]
    table = torch.cat([basis, torch.zeros_like(basis)], dim=1)  # what is left, above the weights
    for step in range(clusters):
        left = table[:, :clusters]
        seen = nested[:, step] @ left
        sizes = (seen * left).sum(1, keepdim=True)
        pivot = first_best(sizes)
        column = column_at(table, pivot)
        row = column[:, :clusters].mT @ seen / sizes.gather(2, pivot).clamp(min=TIE)
        table = table.addcmul(units[clusters + step] - column, row)
    return table[:, clusters:]


def diagonal(matrix: Tensor) -> Tensor:
    """(…, 1, N), as a slice: ONNX has no diagonal, and its stand-in reads the whole matrix."""
    return matrix.flatten(-2)[..., None, :: matrix.shape[-1] + 1]


def column_at(matrix: Tensor, index: Tensor) -> Tensor:
    return matrix.gather(2, index.expand(-1, matrix.shape[1], 1))


def first_best(scores: Tensor, tie: float = TIE) -> Tensor:
    """The first index along the last axis, which is kept, whose score ties with the highest."""
    return scores.minimum(scores.amax(-1, keepdim=True) - tie).argmax(-1, keepdim=True)
