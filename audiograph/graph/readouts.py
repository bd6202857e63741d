"""From the nodes of each graph (B, N, F) to one vector (B, `out_features`)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from audiograph.graph.graph import node_mask

Statistic = Literal["max", "mean", "sum"]
TIE_BREAK = 1e-6


class StatisticsReadout(nn.Module):
    def __init__(self, features: int, statistics: Sequence[Statistic] = ("max",)) -> None:
        super().__init__()
        self.statistics = tuple(statistics)
        self.out_features = features * len(statistics)

    def forward(self, x: Tensor, mask: Tensor | None = None, mass: Tensor | None = None) -> Tensor:
        """`mass` (B, N) weights the nodes in the mean and the sum."""
        real = node_mask(x, mask)[..., None]
        weights = real if mass is None else real * mass[..., None]
        return torch.cat([summarise(x, real, weights, statistic) for statistic in self.statistics], dim=1)


def summarise(x: Tensor, real: Tensor, weights: Tensor, statistic: Statistic) -> Tensor:
    if statistic == "max":
        return torch.where(real, x, -torch.inf).max(1).values
    total = (x * weights).sum(1)
    return total if statistic == "sum" else total / weights.sum(1)


class Set2Set(nn.Module):
    """Vinyals et al. 2016: an LSTM attends to the real nodes for a fixed number of steps."""

    def __init__(self, features: int, steps: int = 3) -> None:
        super().__init__()
        self.steps = steps
        self.out_features = 2 * features
        self.cell = nn.LSTMCell(2 * features, features)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        padded = ~node_mask(x, mask)[..., None]
        summary, state = x.new_zeros(x.shape[0], self.out_features), None
        for _ in range(self.steps):
            state = self.cell(summary, state)
            attention = (x @ state[0][..., None]).masked_fill(padded, -torch.inf).softmax(1)
            summary = torch.cat([state[0], (attention * x).sum(1)], dim=1)
        return summary


class SortPool(nn.Module):
    """DGCNN (Zhang et al. 2018): the `keep` nodes highest in the last feature, read by 1-D convolutions."""

    def __init__(self, features: int, keep: int = 30) -> None:
        super().__init__()
        self.keep = keep
        self.out_features = 32 * (keep // 2)
        self.reader = nn.Sequential(
            nn.Conv1d(features, 16, 1),
            nn.ReLU(),
            nn.MaxPool1d(2),
            nn.Conv1d(16, 32, 5, padding=2),
            nn.ReLU(),
            nn.Flatten(),
        )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.reader(sorted_nodes(x, node_mask(x, mask), self.keep).mT)


def sorted_nodes(x: Tensor, mask: Tensor, keep: int) -> Tensor:
    """(B, keep, F), filled with zeros where a graph has fewer nodes."""
    # After a ReLU many nodes tie at zero, so the other features break ties instead of node order.
    key = x[..., -1] + TIE_BREAK * x.mean(2)
    order = key.masked_fill(~mask, -torch.inf).topk(min(keep, x.shape[1]), dim=1).indices
    kept = (x * mask[..., None]).gather(1, order[..., None].expand(-1, -1, x.shape[2]))
    return nn.functional.pad(kept, (0, 0, 0, keep - kept.shape[1]))
