"""DiffPool's auxiliary losses and diagnostics. Each gives one value per graph, (B,)."""

from typing import Literal

import torch
from torch import Tensor

from audiograph.graph.fused import TINY, CrossEntropy, FrobeniusError, TotalEntropy
from audiograph.graph.graph import coarsen, full_precision, off_diagonal, real_edges

LinkForm = Literal["cross_entropy", "frobenius"]


def link_loss(
    assignment: Tensor,
    adj: Tensor,
    mask: Tensor | None = None,
    form: LinkForm = "cross_entropy",
    adj_hop: int = 1,
    pooled_adj: Tensor | None = None,
) -> Tensor:
    """How badly P = min(1, Σ_h (SSᵀ)^h) rebuilds `adj`, over the real off-diagonal pairs.

    The target is detached, and divided by its largest edge if that exceeds 1. `pooled_adj` is SᵀAS,
    which saves the Frobenius form at one hop its largest product.
    """
    with full_precision(adj):
        target = adj.detach() if mask is None else real_edges(adj.detach(), mask.bool())
        nodes = adj.shape[1]
        pairs = max(1, nodes * (nodes - 1)) if mask is None else ((real := mask.sum(1)) * (real - 1)).clamp(min=1)
        edges = off_diagonal_entries(target)
        scale = edges.amax(dim=(1, 2)).clamp(min=1)
        if form == "frobenius" and adj_hop == 1:
            if pooled_adj is None or adj.requires_grad:
                pooled_adj = coarsen(target, assignment)
            norm = torch.linalg.vector_norm(torch.linalg.vector_norm(edges, dim=2), dim=1)
            return FrobeniusError.apply(assignment, pooled_adj, target.diagonal(dim1=1, dim2=2), norm, scale, pairs)

        target = target / scale[:, None, None]
        prediction = predicted_links(assignment, adj_hop)
        errors = (prediction - target).square() if form == "frobenius" else CrossEntropy.apply(prediction, target)
        counted = off_diagonal(adj) if mask is None else real_edges(off_diagonal(adj), mask.bool())
        mean = (errors * counted.to(errors.dtype)).sum((1, 2)) / pairs
        return mean.clamp(min=TINY).sqrt() if form == "frobenius" else mean  # the clamp keeps the slope finite


def off_diagonal_entries(adj: Tensor) -> Tensor:
    """(B, N − 1, N), without a copy: in rows of N + 1, the diagonal falls into the last column."""
    nodes = adj.shape[1]
    return adj.flatten(1)[:, 1:].unflatten(1, (nodes - 1, nodes + 1))[..., :-1] if nodes > 1 else adj * 0


def predicted_links(assignment: Tensor, adj_hop: int = 1) -> Tensor:
    total = power = together = assignment @ assignment.mT
    for _ in range(adj_hop - 1):
        power = power @ together
        total = total + power
    return total.clamp(max=1) if adj_hop > 1 else total


def entropy_loss(assignment: Tensor, mask: Tensor | None = None) -> Tensor:
    """Mean entropy of the real rows of S, in nats. Padded rows must be zero, as pooling leaves them."""
    return TotalEntropy.apply(assignment) / (assignment.shape[1] if mask is None else mask.sum(1).clamp(min=1))


def uniform_assignment(assignment: Tensor) -> Tensor:
    """The S that says nothing, against which a link loss should be read."""
    return assignment.mean(2, keepdim=True).expand_as(assignment)


def clusters_in_use(assignment: Tensor) -> Tensor:
    """Clusters that are the first choice of some real node."""
    chosen = torch.zeros_like(assignment).scatter(2, assignment.argmax(2, keepdim=True), 1)
    return ((chosen * assignment).sum(1) > 0).sum(1)
