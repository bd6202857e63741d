"""A batch of graphs, and what pooling makes of it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from audiograph.graph.fused import UndirectedCoarsening


class Graph(NamedTuple):
    x: Tensor  # (B, N, F)
    adj: Tensor  # (B, N, N)
    mask: Tensor  # (B, N)


class Pooled(NamedTuple):
    graph: Graph  # of K clusters
    assignment: Tensor  # (B, N, K); padded rows are zero


def node_mask(like: Tensor, mask: Tensor | None) -> Tensor:
    """`mask`, or all true when there is no padding."""
    return like.new_ones(like.shape[:2], dtype=torch.bool) if mask is None else mask.bool()


def real_edges(adj: Tensor, mask: Tensor) -> Tensor:
    return adj * (mask[:, :, None] & mask[:, None, :])


def off_diagonal(like: Tensor) -> Tensor:
    return ~torch.eye(like.shape[1], dtype=torch.bool, device=like.device)


def coarsen(adj: Tensor, assignment: Tensor, undirected: bool = False) -> Tensor:
    """SᵀAS, in full precision. `undirected` promises a symmetric `adj`, for a cheaper gradient."""
    with full_precision(adj):
        if undirected and assignment.requires_grad:
            return UndirectedCoarsening.apply(adj, assignment)
        return assignment.mT @ (adj @ assignment)


def full_precision(like: Tensor) -> AbstractContextManager[Any]:
    kind = "cuda" if like.is_cuda else "cpu"
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def pad_graphs(features: Sequence[Tensor], adjacencies: Sequence[Tensor]) -> Graph:
    """Batch graphs of different sizes."""
    x = torch.nn.utils.rnn.pad_sequence(list(features), batch_first=True)
    adj = x.new_zeros(len(x), x.shape[1], x.shape[1])
    for padded, single in zip(adj, adjacencies, strict=True):
        padded[: len(single), : len(single)] = single
    sizes = torch.tensor([len(nodes) for nodes in features], device=x.device)
    return Graph(x, adj, torch.arange(x.shape[1], device=x.device) < sizes[:, None])
