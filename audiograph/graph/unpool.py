"""Unpooling: X↑ = S·X', for DiffPool's soft assignment and EigenPooling's membership alike."""

from torch import Tensor, nn


def unpool(pooled_x: Tensor, assignment: Tensor) -> Tensor:
    """Give each node the features (B, K, F) of its clusters, by its `assignment` (B, N, K). Padded nodes get zeros."""
    return assignment.to(pooled_x.dtype) @ pooled_x


class Unpool(nn.Module):
    def forward(self, pooled_x: Tensor, assignment: Tensor) -> Tensor:
        return unpool(pooled_x, assignment)
