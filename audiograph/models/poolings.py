"""The methods that `model.pool` names."""

from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from torch import nn

from audiograph.config.recipe import ModelSettings
from audiograph.graph.block import BlockStyle
from audiograph.graph.diffpool import DiffPool, RandomPool
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.readouts import Set2Set, SortPool, StatisticsReadout

Readout = Set2Set | SortPool | StatisticsReadout


def block_style(settings: ModelSettings) -> BlockStyle:
    return BlockStyle(**{field.name: getattr(settings, field.name) for field in fields(BlockStyle)})


def clusters_at(settings: ModelSettings, level: int, nodes: int) -> int:
    above = clusters_at(settings, level - 1, nodes) if level else nodes
    return (not level and settings.clusters) or max(1, int(above * settings.assign_ratio))


def diffpool(settings: ModelSettings, level: int, features: int, nodes: int) -> nn.Module:
    shape = features, clusters_at(settings, level, nodes), settings.assign_width, settings.assign_layers
    return DiffPool(*shape, block_style(settings), settings.by_mass, undirected=True)


def eigenpool(settings: ModelSettings, level: int, features: int, nodes: int) -> nn.Module:
    size = settings.pool_size[level % len(settings.pool_size)]
    return EigenPool(size, settings.modes, settings.partition, settings.laplacian == "normalized")


def random_pool(settings: ModelSettings, level: int, features: int, nodes: int) -> nn.Module:
    return RandomPool(nodes, clusters_at(settings, level, nodes), settings.by_mass)


class Pooling(NamedTuple):
    title: str
    layer: Callable[[ModelSettings, int, int, int], nn.Module] | None = None  # None leaves the graph flat
    readout: Callable[[ModelSettings, int], Readout] = lambda settings, size: StatisticsReadout(size, settings.readout)
    learns_assignment: bool = False  # so it takes positions, and the link and entropy losses
    has_modes: bool = False  # so a cluster has `model.modes` times a node's features


POOLINGS = {
    "diffpool": Pooling("DiffPool", diffpool, learns_assignment=True),
    "eigenpool": Pooling("EigenPooling", eigenpool, has_modes=True),
    "random": Pooling("Random pooling", random_pool),
    "none": Pooling("No pooling"),
    "set2set": Pooling("Set2Set", readout=lambda settings, size: Set2Set(size, settings.steps)),
    "sortpool": Pooling("SortPool", readout=lambda settings, size: SortPool(size, settings.keep)),
}
