"""Normalisation of node features that padding cannot reach."""

from typing import Literal

import torch
from torch import Tensor, nn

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
