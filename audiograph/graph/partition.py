"""Hard partitions into K = max(1, n // pool_size) clusters, as one-hot membership (B, N, K)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from audiograph.graph.graph import full_precision, off_diagonal, real_edges
from audiograph.graph.purification import first_best, purified_embedding
from audiograph.graph.spectrum import eigenvectors, laplacian, padding_last

REFINEMENTS = 3
PURIFIED_NODES, PURIFIED_CLUSTERS = 128, 32  # purification costs N³ + K⁴, and past these an eigensolver is far faster
NEGLIGIBLE = 1e-2  # a shorter vector is not scaled up to length 1, as it may be all rounding error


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


def partition_needs_eigensolver(nodes: int, clusters: int) -> bool:
    return clusters > 1 and (nodes > PURIFIED_NODES or clusters > PURIFIED_CLUSTERS)


@torch.no_grad()
def spectral_partition(adj: Tensor, mask: Tensor, pool_size: int, eigensolver: bool = False) -> Tensor:
    """Spectral clustering with no random start, so node order only decides between nodes that the edges make alike.

    The K lowest eigenvectors embed the nodes. Pivoted elimination picks K nodes that span the embedding,
    each node joins the one it leans on most, and a few k-means steps refine that. No weight may be negative.
    Small graphs take matrix products alone, unless `eigensolver` is set, which is faster on a CPU.
    """
    counts, clusters = cluster_counts(mask, pool_size)
    if clusters == 1:
        return mask[..., None]
    with full_precision(adj):
        matrix = laplacian(real_edges(adj * off_diagonal(adj), mask), normalized=True)
        in_use = torch.arange(clusters, device=adj.device) < counts  # (B, K)
        eigensolver = eigensolver or partition_needs_eigensolver(adj.shape[1], clusters)
        basis, leaning = (solved_embedding if eigensolver else purified_embedding)(matrix, mask, in_use)

        def best(scores: Tensor, allowed: Tensor) -> Tensor:
            return membership(first_best(torch.where(allowed, scores, -torch.inf))[..., 0], clusters, mask)

        members = best(leaning.mT, in_use[:, None])
        points = normalize(basis.mT, dim=2, eps=NEGLIGIBLE)
        for _ in range(REFINEMENTS):
            weights = members.to(adj.dtype)
            centres = normalize(weights.mT @ points, dim=2, eps=NEGLIGIBLE)
            members = best(points @ centres.mT, weights.sum(1, keepdim=True) > 0)
        return members


def solved_embedding(matrix: Tensor, mask: Tensor, in_use: Tensor) -> tuple[Tensor, Tensor]:
    """As `purified_embedding`, by an eigensolver and an LU factorisation."""
    clusters, in_use = in_use.shape[1], in_use[:, None]
    vectors = eigenvectors(padding_last(matrix, mask))[..., :clusters]
    # With P·L·U = V, the first k columns of P·L span the first k eigenvectors, for every k.
    permutation, lower, _ = torch.linalg.lu(vectors)
    lower = lower * in_use
    leaning = torch.linalg.solve_triangular(lower[:, :clusters], lower, upper=False, left=False, unitriangular=True)
    return (vectors * in_use).mT, (permutation @ leaning).mT
