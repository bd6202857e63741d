"""A stack of graph convolutions, with norms between them that padding cannot reach."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from audiograph.graph.convolution import Aggregation, GraphConv
from audiograph.graph.graph import node_mask

Norm = Literal["layer", "batch", "none"]


class MaskedBatchNorm(nn.BatchNorm1d):
    """Batch norm per feature over the real nodes, with running statistics for evaluation."""

    running_mean: Tensor
    running_var: Tensor

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        x = x.to(self.weight.dtype)
        mean, variance = self.running_mean, self.running_var
        if self.training:
            share = mask[..., None] / mask.sum()
            mean = (x * share).sum((0, 1))
            variance = ((x - mean).square() * share).sum((0, 1))
            with torch.no_grad():
                self.running_mean.lerp_(mean, self.momentum or 0)
                self.running_var.lerp_(variance, self.momentum or 0)
        scale = self.weight * (variance + self.eps).rsqrt()
        return torch.addcmul(self.bias - mean * scale, x, scale)


class NodeLayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x.to(self.weight.dtype))


class NoNorm(nn.Module):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return x


def node_norm(kind: Norm, features: int) -> nn.Module:
    return NoNorm() if kind == "none" else {"layer": NodeLayerNorm, "batch": MaskedBatchNorm}[kind](features)


@dataclass(frozen=True)
class BlockStyle:
    """Everything about a block but its size."""

    aggregation: Aggregation = "sage"
    add_self: bool = False
    unit_length: bool = False
    bias: bool = True
    dropout: float = 0
    norm: Norm = "layer"
    residual: bool = False
    concat: bool = False

    def convolution(self, in_features: int, out_features: int) -> GraphConv:
        return GraphConv(
            in_features, out_features, self.aggregation, self.add_self, self.unit_length, self.bias, self.dropout
        )


class PlainLayer(nn.Module):
    """The papers' layer: convolution, then ReLU and norm unless it ends the block."""

    def __init__(self, in_features: int, width: int, style: BlockStyle, last: bool) -> None:
        super().__init__()
        self.convolution = style.convolution(in_features, width)
        self.norm = None if last else node_norm(style.norm, width)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:
        x = self.convolution(x, adj, mask)
        return x if self.norm is None else self.norm(x.relu(), mask)


class ResidualLayer(nn.Module):
    """x + W·ReLU(convolution(norm(x))). W starts at zero, so the layer starts by doing no harm."""

    def __init__(self, width: int, style: BlockStyle) -> None:
        super().__init__()
        self.norm = node_norm(style.norm, width)
        self.convolution = style.convolution(width, width)
        self.output = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor) -> Tensor:
        return x + self.output(self.convolution(self.norm(x, mask), adj, mask).relu())


class GraphBlock(nn.Module):
    """`layers` convolutions of `width` features. With no layers it returns its input."""

    def __init__(self, in_features: int, width: int, layers: int, style: BlockStyle | None = None) -> None:
        super().__init__()
        style = style or BlockStyle()
        self.concat = style.concat and layers > 0
        self.out_features = (width * layers if self.concat else width) if layers else in_features
        resize = style.residual and layers and in_features != width
        self.resize = nn.Linear(in_features, width, style.bias) if resize else nn.Identity()
        self.layers = nn.ModuleList(
            ResidualLayer(width, style)
            if style.residual
            else PlainLayer(width if index else in_features, width, style, last=index == layers - 1)
            for index in range(layers)
        )

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = node_mask(x, mask)
        outputs = [self.resize(x).to(adj.dtype)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1], adj, mask).to(adj.dtype))
        return (torch.cat(outputs[1:], dim=2) if self.concat else outputs[-1]) * mask[..., None]
