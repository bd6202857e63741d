"""DiffPool's auxiliary losses and diagnostics. Each gives one value per graph, (B,)."""

from typing import Literal

import torch
from torch import Tensor

from audiograph.graph.graph import coarsen, full_precision, node_mask, off_diagonal, real_edges

LinkForm = Literal["cross_entropy", "frobenius"]
EPSILON = 1e-7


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
    mask = node_mask(adj, mask)
    with full_precision(adj):
        target = real_edges(adj.detach(), mask)
        self_loops = target.diagonal(dim1=1, dim2=2).clone()
        target.diagonal(dim1=1, dim2=2).zero_()
        scale = target.amax(dim=(1, 2)).clamp(min=1)
        nodes = mask.sum(1)
        pairs = (nodes * (nodes - 1)).clamp(min=1)
        if form == "frobenius" and adj_hop == 1:
            if pooled_adj is None or adj.requires_grad:
                pooled_adj = coarsen(adj.detach(), assignment)
            own = assignment.square().sum(2)  # the diagonal of SSᵀ
            overlap = pooled_adj.diagonal(dim1=1, dim2=2).sum(1) - (self_loops * own).sum(1)
            predicted = (assignment.mT @ assignment).square().sum((1, 2)) - own.square().sum(1)
            actual = torch.linalg.vector_norm(target, dim=(1, 2)).square()
            return root((actual / scale.square() - 2 * overlap / scale + predicted) / pairs)

        target = target / scale[:, None, None]
        prediction = predicted_links(assignment, adj_hop)
        if form == "frobenius":
            errors = (prediction - target).square()
        else:
            bounded = prediction.clamp(EPSILON, 1 - EPSILON)
            errors = -torch.lerp((1 - bounded).log(), bounded.log(), target)
        counted = mask[:, :, None] & mask[:, None, :] & off_diagonal(adj)
        mean = (errors * counted).sum((1, 2)) / pairs
        return root(mean) if form == "frobenius" else mean


def predicted_links(assignment: Tensor, adj_hop: int = 1) -> Tensor:
    total = power = together = assignment @ assignment.mT
    for _ in range(adj_hop - 1):
        power = power @ together
        total = total + power
    return total.clamp(max=1) if adj_hop > 1 else total


def root(mean_square: Tensor) -> Tensor:
    return mean_square.clamp(min=EPSILON**2).sqrt()  # the clamp keeps the gradient finite at zero


def entropy_loss(assignment: Tensor, mask: Tensor | None = None) -> Tensor:
    """Mean entropy of the real rows of S, in nats."""
    mask = node_mask(assignment, mask)
    entropy = -(assignment * (assignment + EPSILON**2).log()).sum(2)
    return (entropy * mask).sum(1) / mask.sum(1).clamp(min=1)


def uniform_assignment(assignment: Tensor) -> Tensor:
    """The S that says nothing, against which a link loss should be read."""
    return assignment.mean(2, keepdim=True).expand_as(assignment)


def clusters_in_use(assignment: Tensor) -> Tensor:
    """Clusters that are the first choice of some real node."""
    chosen = torch.zeros_like(assignment).scatter(2, assignment.argmax(2, keepdim=True), 1)
    return ((chosen * assignment).sum(1) > 0).sum(1)
