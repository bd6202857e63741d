"""Graph encoders: blocks and pooling levels, read out into one vector per graph."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from audiograph.config.recipe import ModelSettings
from audiograph.graph.block import GraphBlock
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.graph import Graph, Pooled
from audiograph.graph.learned_edges import LearnedEdgeLayer
from audiograph.models.poolings import POOLINGS, block_style
from audiograph.models.sequence import SEQUENCE_LAYERS
from audiograph.runtime.errors import InputError

POSITION_HARMONICS = 4


class Level(NamedTuple):
    graph: Graph  # before pooling
    pooled: Pooled


class Encoded(NamedTuple):
    embedding: Tensor  # (B, out_features)
    levels: list[Level]
    features: list[Tensor]  # of the nodes, then of each level's clusters, after their graph layers


class GraphEncoder(nn.Module):
    """Every method of `model.pool`, for undirected graphs. `nodes`, the most expected, sets DiffPool's K."""

    def __init__(self, settings: ModelSettings, features: int, nodes: int) -> None:
        super().__init__()
        self.settings = settings
        style, pooling = block_style(settings), POOLINGS[settings.pool]
        self.with_position = pooling.learns_assignment and settings.assign_x == "position"
        self.pools = nn.ModuleList()
        blocks = [GraphBlock(features, settings.width, settings.layers, style)]
        width = blocks[0].out_features
        if width % 4 and (settings.learned_layers or settings.sequence_layers):
            raise InputError(
                f"learned edges, a GRU and attention need a multiple of 4 features, not {width}; see model.width"
            )
        self.context = nn.ModuleList(LearnedEdgeLayer(width) for _ in range(settings.learned_layers))
        self.context.extend(SEQUENCE_LAYERS[settings.sequence](width) for _ in range(settings.sequence_layers))
        assign_features = (width if self.context else features) + 2 * POSITION_HARMONICS * self.with_position
        for level in range(settings.levels if pooling.layer else 0):
            assert pooling.layer
            pooled_features = blocks[-1].out_features * (settings.modes if pooling.has_modes else 1)
            self.pools.append(pooling.layer(settings, level, assign_features, nodes))
            blocks.append(GraphBlock(pooled_features, settings.width, settings.pooled_layers, style))
            assign_features = pooled_features
        self.blocks = nn.ModuleList(blocks)
        self.level_features = [block.out_features for block in blocks]
        readouts = [pooling.readout(settings, block.out_features) for block in blocks]
        self.first_read = 0 if settings.all_levels else len(blocks) - 1
        self.readouts = nn.ModuleList(readouts[self.first_read :])
        self.out_features = sum(readout.out_features for readout in readouts[self.first_read :])
        self.final_pool = None
        if pooling.has_modes and settings.final_pool:
            self.final_pool = EigenPool(None, settings.modes, normalized=settings.laplacian == "normalized")
            self.out_features += blocks[-1].out_features * settings.modes

    def forward(
        self, x: Tensor, adj: Tensor, mask: Tensor, assign_x: Tensor | None = None, steps: Tensor | None = None
    ) -> Encoded:
        z = self.blocks[0](x, adj, mask)
        for layer in self.context:
            z = layer(z, mask, steps)
        if assign_x is None:
            assign_x = z if self.context else x  # learned edges find out which nodes belong together
            assign_x = torch.cat([assign_x, position_features(mask, steps)], dim=2) if self.with_position else assign_x
        graphs, levels = [Graph(z, adj, mask)], []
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
        return Encoded(torch.cat(summaries, dim=1), levels, [graph.x for graph in graphs])


def position_features(mask: Tensor, steps: Tensor | None = None) -> Tensor:
    """Sines and cosines of each node's place in time: its step (N,), or else its place among the real nodes."""
    places = mask.cumsum(1) if steps is None else (steps + 1) * mask
    phase = 2 * math.pi * places / places.amax(1, keepdim=True)
    angles = phase[..., None] * torch.arange(1, POSITION_HARMONICS + 1, device=mask.device)
    return torch.cat([angles.sin(), angles.cos()], dim=2)
