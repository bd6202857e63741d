"""Graph encoders: blocks and pooling levels, read out into one vector per graph."""

import math
from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor, nn

from audiograph.config.recipe import ModelSettings
from audiograph.graph.block import BlockStyle, GraphBlock
from audiograph.graph.diffpool import DiffPool, RandomPool
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.graph import Graph, Pooled
from audiograph.graph.readouts import Set2Set, SortPool, StatisticsReadout

POSITION_HARMONICS = 4


class Level(NamedTuple):
    graph: Graph  # before pooling
    pooled: Pooled


class Encoded(NamedTuple):
    embedding: Tensor  # (B, out_features)
    levels: list[Level]


class GraphEncoder(nn.Module):
    """Every method of `model.pool`, for undirected graphs. `nodes`, the most expected, sets DiffPool's K."""

    def __init__(self, settings: ModelSettings, features: int, nodes: int) -> None:
        super().__init__()
        self.settings = settings
        style = BlockStyle(**{field.name: getattr(settings, field.name) for field in fields(BlockStyle)})
        self.with_position = settings.pool == "diffpool" and settings.assign_x == "position"
        self.pools = nn.ModuleList()
        blocks = [GraphBlock(features, settings.width, settings.layers, style)]
        assign_features = features + 2 * POSITION_HARMONICS * self.with_position
        for size in level_sizes(settings, nodes):
            pooled_features = blocks[-1].out_features * (settings.modes if settings.pool == "eigenpool" else 1)
            self.pools.append(pooling_layer(settings, style, size, assign_features, nodes))
            blocks.append(GraphBlock(pooled_features, settings.width, settings.pooled_layers, style))
            assign_features = pooled_features
        self.blocks = nn.ModuleList(blocks)
        readouts = [readout_layer(settings, block.out_features) for block in blocks]
        self.first_read = 0 if settings.all_levels else len(blocks) - 1
        self.readouts = nn.ModuleList(readouts[self.first_read :])
        self.out_features = sum(readout.out_features for readout in readouts[self.first_read :])
        self.final_pool = None
        if settings.pool == "eigenpool" and settings.final_pool:
            self.final_pool = EigenPool(None, settings.modes, normalized=settings.laplacian == "normalized")
            self.out_features += blocks[-1].out_features * settings.modes

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor, assign_x: Tensor | None = None) -> Encoded:
        if assign_x is None:
            assign_x = torch.cat([x, position_features(mask)], dim=2) if self.with_position else x
        graphs, levels = [Graph(self.blocks[0](x, adj, mask), adj, mask)], []
        for pool, block in zip(self.pools, list(self.blocks)[1:], strict=True):
            pooled = pool(*graphs[-1], assign_x)
            levels.append(Level(graphs[-1], pooled))
            graphs.append(pooled.graph._replace(x=block(*pooled.graph)))
            assign_x = pooled.graph.x
        masses = [mask.to(adj.dtype)]
        for level in levels:
            masses.append((masses[-1][..., None] * level.pooled.assignment).sum(1))
        summaries = []
        for index, readout in enumerate(self.readouts, self.first_read):
            # A residual block's output is linear in its input, so the readout supplies the ReLU.
            features = graphs[index].x.relu() if self.settings.residual else graphs[index].x
            weighting = {"mass": masses[index]} if index and self.settings.weigh_readout else {}
            summaries.append(readout(features, graphs[index].mask, **weighting))
        if self.final_pool:
            summaries.append(self.final_pool(*graphs[-1]).graph.x[:, 0])
        return Encoded(torch.cat(summaries, dim=1), levels)


def level_sizes(settings: ModelSettings, nodes: int) -> list[int]:
    """For each level, EigenPooling's nodes per cluster or DiffPool's number of clusters."""
    if settings.pool == "eigenpool":
        return list(settings.pool_size * (settings.levels // len(settings.pool_size)))
    if settings.pool not in ("diffpool", "random"):
        return []
    sizes = [settings.clusters or max(1, int(nodes * settings.assign_ratio))]
    while len(sizes) < settings.levels:
        sizes.append(max(1, int(sizes[-1] * settings.assign_ratio)))
    return sizes


def pooling_layer(settings: ModelSettings, style: BlockStyle, size: int, features: int, nodes: int) -> nn.Module:
    if settings.pool == "eigenpool":
        return EigenPool(size, settings.modes, settings.partition, settings.laplacian == "normalized")
    if settings.pool == "random":
        return RandomPool(nodes, size, settings.by_mass)
    return DiffPool(
        features, size, settings.assign_width, settings.assign_layers, style, settings.by_mass, undirected=True
    )


def readout_layer(settings: ModelSettings, features: int) -> Set2Set | SortPool | StatisticsReadout:
    if settings.pool == "set2set":
        return Set2Set(features, settings.steps)
    if settings.pool == "sortpool":
        return SortPool(features, settings.keep)
    return StatisticsReadout(features, settings.readout)


def position_features(mask: Tensor) -> Tensor:
    """Sines and cosines of each node's place among the real ones."""
    phase = 2 * math.pi * mask.cumsum(1) / mask.sum(1, keepdim=True)
    angles = phase[..., None] * torch.arange(1, POSITION_HARMONICS + 1, device=mask.device)
    return torch.cat([angles.sin(), angles.cos()], dim=2)
