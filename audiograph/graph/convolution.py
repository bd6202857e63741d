"""Graph convolution: Y = (Â·dropout(X) + [add_self]·X) W + [b].

Â is A (`sum`), D̃^-½ (A + I) D̃^-½ (`gcn`; Kipf and Welling 2017), or the neighbour mean with a separate
weight for the node itself (`sage`; Hamilton et al. 2017).
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from audiograph.graph.graph import full_precision, node_mask

Aggregation = Literal["sum", "gcn", "sage"]
MIN_DEGREE = 1e-3


class GraphConv(nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        aggregation: Aggregation = "sage",
        add_self: bool = False,
        unit_length: bool = False,
        bias: bool = True,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        self.aggregation, self.add_self, self.unit_length = aggregation, add_self, unit_length
        self.dropout = nn.Dropout(dropout)
        # sage keeps the neighbours' weight and the node's own side by side, for a single product.
        self.linear = nn.Linear(in_features * (2 if aggregation == "sage" else 1), out_features, bias)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor | None = None) -> Tensor:
        real = node_mask(x, mask)[..., None].to(adj.dtype)
        source = self.dropout(x) * real
        with full_precision(adj):
            gathered = self.gather(source, adj, real)
        if self.add_self:
            gathered = gathered + x
        y = self.linear(torch.cat([gathered, source], dim=2) if self.aggregation == "sage" else gathered)
        return (normalize(y, dim=2) if self.unit_length else y) * real.to(y.dtype)

    def gather(self, x: Tensor, adj: Tensor, real: Tensor) -> Tensor:
        if self.aggregation == "sum":
            return adj @ x
        degree = (adj @ real) * real
        if self.aggregation == "sage":
            return (adj @ x) / degree.clamp(min=MIN_DEGREE)
        scale = (degree + 1).rsqrt()
        scaled = x * scale
        return torch.baddbmm(scaled, adj, scaled) * scale
