"""Baselines that relate nodes without a graph. Both are residual and start by doing no harm, as graph layers do."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from audiograph.graph.graph import full_precision
from audiograph.graph.learned_edges import OffsetBias

HEADS = 4


def zero_linear(in_features: int, out_features: int) -> nn.Linear:
    linear = nn.Linear(in_features, out_features, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


class GruLayer(nn.Module):
    """A bidirectional GRU, as in the usual CRNN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gru = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.output = zero_linear(width, width)

    def forward(self, x: Tensor, mask: Tensor, steps: Tensor | None) -> Tensor:
        with full_precision(x):
            states = self.gru(self.norm(x))[0]
        return x + self.output(states)


class AttentionLayer(nn.Module):
    """A pre-norm transformer layer, with the same bias for offsets in time that learned edges have."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.bias = OffsetBias(HEADS)
        self.output = zero_linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), zero_linear(width, width))

    def forward(self, x: Tensor, mask: Tensor, steps: Tensor | None) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        logits = query @ key.mT * key.shape[3] ** -0.5 + self.bias(x, steps)
        attention = logits.masked_fill(~mask[:, None, None], -torch.inf).softmax(3)
        x = x + self.output((attention @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


SEQUENCE_LAYERS: dict[str, Callable[[int], nn.Module]] = {"gru": GruLayer, "attention": AttentionLayer}
