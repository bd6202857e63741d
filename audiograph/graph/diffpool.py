"""DiffPool (Ying et al. 2018): S = softmax(Linear(block(X_a, A))), X' = SᵀZ, A' = SᵀAS."""

import torch
from torch import Tensor, nn

from audiograph.graph.block import BlockStyle, GraphBlock
from audiograph.graph.graph import Graph, Pooled, coarsen, full_precision, node_mask

MIN_MASS = 1e-3


def diff_pool(
    z: Tensor, adj: Tensor, logits: Tensor, mask: Tensor | None = None, by_mass: bool = False, undirected: bool = False
) -> Pooled:
    """Pool by the softmax of `logits` (B, N, K).

    `by_mass` gives each cluster its mean, not its sum. `undirected` promises a symmetric `adj`, which is faster.
    """
    with full_precision(adj):
        assignment = logits.to(adj.dtype).mT.softmax(dim=1).mT  # vectorises along the nodes; clusters are too few
        if mask is not None:
            assignment = assignment * mask[..., None]
        x = torch.bmm(assignment.mT, z.to(adj.dtype))
        if by_mass:
            x = x / (assignment.sum(1)[..., None] + MIN_MASS)
    return Pooled(Graph(x, coarsen(adj, assignment, undirected), node_mask(x, None)), assignment)


class DiffPool(nn.Module):
    """One level. The assignment block reads `assign_x` (B, N, `in_features`), or `x` without one."""

    def __init__(
        self,
        in_features: int,
        clusters: int,
        width: int = 64,
        layers: int = 1,
        style: BlockStyle | None = None,
        by_mass: bool = False,
        undirected: bool = False,
    ) -> None:
        super().__init__()
        self.by_mass, self.undirected = by_mass, undirected
        self.block = GraphBlock(in_features, width, layers, style)
        self.linear = nn.Linear(self.block.out_features, clusters)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None, assign_x: Tensor | None = None) -> Pooled:
        logits = self.linear(self.block(x if assign_x is None else assign_x, adj, mask))
        return diff_pool(x, adj, logits, mask, self.by_mass, self.undirected)


class RandomPool(nn.Module):
    """Control (Mesquita et al. 2020): logits drawn once for each node position, and never trained."""

    logits: Tensor

    def __init__(self, nodes: int, clusters: int, by_mass: bool = False) -> None:
        super().__init__()
        self.by_mass = by_mass
        self.register_buffer("logits", torch.randn(nodes, clusters))

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None, assign_x: Tensor | None = None) -> Pooled:
        rows = torch.arange(x.shape[1], device=x.device) % len(self.logits)
        return diff_pool(x, adj, self.logits[rows].expand(x.shape[0], -1, -1), mask, self.by_mass)
