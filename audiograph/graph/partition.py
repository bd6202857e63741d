"""Hard partitions into K = max(1, n // pool_size) clusters, as one-hot membership (B, N, K)."""

import torch
from torch import Tensor

from audiograph.graph.graph import full_precision, off_diagonal, real_edges

REFINEMENTS = 3


def cluster_counts(mask: Tensor, pool_size: int) -> tuple[Tensor, int]:
    """Each graph's K as (B, 1), and the largest that a graph of this padded size can have."""
    return (mask.sum(1, keepdim=True) // pool_size).clamp(min=1), max(1, mask.shape[1] // pool_size)


def membership(labels: Tensor, clusters: int, mask: Tensor) -> Tensor:
    return (labels[..., None] == torch.arange(clusters, device=mask.device)) & mask[..., None]


def time_partition(mask: Tensor, pool_size: int) -> Tensor:
    """Runs of consecutive real nodes, as equal in length as they can be."""
    counts, clusters = cluster_counts(mask, pool_size)
    labels = (mask.cumsum(1) - 1) * counts // mask.sum(1, keepdim=True).clamp(min=1)
    return membership(labels, clusters, mask)


def laplacian(adj: Tensor, real: Tensor, normalized: bool) -> Tensor:
    """D − A or D^-½ (D − A) D^-½, with the eigenvalues of padded nodes lifted above all others."""
    degree = adj.sum(-1)
    matrix = torch.diag_embed(degree) - adj
    if normalized:
        scale = degree_or_one(degree).rsqrt()
        matrix = matrix * scale[..., :, None] * scale[..., None, :]
    diagonal = matrix.diagonal(dim1=-2, dim2=-1)
    diagonal += ~real * (2 * diagonal.amax(-1, keepdim=True) + 1)
    return matrix.nan_to_num_()  # eigh would raise; the NaN still reaches the loss through the features


def degree_or_one(degree: Tensor) -> Tensor:
    return torch.where(degree > 0, degree, 1)


@torch.no_grad()
def spectral_partition(adj: Tensor, mask: Tensor, pool_size: int) -> Tensor:
    """Spectral clustering with no random start, so node order does not matter.

    The K lowest eigenvectors embed the nodes. A pivoted LU factorisation picks K nodes that span the
    embedding, each node joins the one it leans on most, and a few k-means steps refine that.
    """
    counts, clusters = cluster_counts(mask, pool_size)
    if clusters == 1:
        return mask[..., None]
    with full_precision(adj):
        adj = real_edges(adj * off_diagonal(adj), mask)
        in_use = (torch.arange(clusters, device=adj.device) < counts)[:, None]  # (B, 1, K)
        vectors = torch.linalg.eigh(laplacian(adj, mask, normalized=True)).eigenvectors[..., :clusters]

        # With P·L·U = V, the first k columns of P·L span the first k eigenvectors, for every k.
        permutation, lower, _ = torch.linalg.lu(vectors)
        lower = lower * in_use
        leaning = torch.linalg.solve_triangular(lower[:, :clusters], lower, upper=False, left=False, unitriangular=True)
        labels = (permutation @ leaning).masked_fill(~in_use, -torch.inf).argmax(2)

        points = torch.nn.functional.normalize(vectors * in_use, dim=2)
        for _ in range(REFINEMENTS):
            members = membership(labels, clusters, mask).to(adj.dtype)
            centres = torch.nn.functional.normalize(members.mT @ points, dim=2)
            labels = (points @ centres.mT).masked_fill(members.sum(1, keepdim=True) == 0, -torch.inf).argmax(2)
        return membership(labels, clusters, mask)
