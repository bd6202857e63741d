"""A graph layer over edges that it learns: Aᵢⱼ = sigmoid(hᵢ·hⱼ / √d + b(tⱼ − tᵢ)), for each of a few relations."""

import torch
from torch import Tensor, nn

from audiograph.graph.graph import node_mask

REACH = 16  # time steps either way that have a bias of their own


class OffsetBias(nn.Module):
    """A learned number for each relation and signed offset in time. Relations start from short to long sight."""

    def __init__(self, relations: int) -> None:
        super().__init__()
        slopes = 0.5 ** torch.arange(relations) * (torch.arange(relations) < relations - 1)
        self.table = nn.Parameter((1 - slopes[:, None] * torch.arange(-REACH, REACH + 1).abs()).flatten())

    def forward(self, x: Tensor, steps: Tensor | None) -> Tensor:
        """(relations, N, N) for the nodes of `x`, whose time `steps` (N,) are by default their indices."""
        steps = torch.arange(x.shape[1], device=x.device) if steps is None else steps
        offsets = (steps - steps[:, None]).clamp(-REACH, REACH) + REACH
        return self.table.view(-1, 2 * REACH + 1).index_select(1, offsets.flatten()).unflatten(1, offsets.shape)


class LearnedEdgeLayer(nn.Module):
    """Residual. Each relation gathers its share of the features, so `width` must be a multiple of `relations`."""

    def __init__(self, width: int, relations: int = 4) -> None:
        super().__init__()
        self.relations = relations
        self.norm = nn.LayerNorm(width)
        self.keys = nn.Linear(width, width)
        self.bias = OffsetBias(relations)
        self.linear = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.output.weight)

    def by_relation(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.relations, -1)).transpose(1, 2)  # (B, relations, N, F / relations)

    def forward(self, x: Tensor, mask: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
        real, normed = node_mask(x, mask), self.norm(x)
        keys = self.by_relation(self.keys(normed))
        adj = (keys @ keys.mT * keys.shape[3] ** -0.5 + self.bias(x, steps)).sigmoid() * real[:, None, None]
        # The 1 lets a node with weak edges gather little, where a mean would inflate it.
        gathered = adj @ self.by_relation(normed) / (adj.sum(3, keepdim=True) + 1)
        update = self.output(self.linear(torch.cat([gathered.transpose(1, 2).flatten(2), normed], dim=2)).relu())
        return (x + update) * real[..., None]
