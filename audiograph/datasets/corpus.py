"""Labelled data that is ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.datasets.clips import Clip


class Split(NamedTuple):
    """Indices of items."""

    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray = np.zeros(0, int)


class FrameStore(NamedTuple):
    """The frames of every window, on disk."""

    path: Path
    shape: tuple[int, ...]  # (windows, T, M)

    def open(self) -> np.ndarray:
        return np.memmap(self.path, np.float32, "r", shape=self.shape)


class GraphStore(NamedTuple):
    features: list[np.ndarray]  # (n, F) each
    edges: list[np.ndarray]  # (2, m) each


@dataclass(frozen=True)
class Corpus:
    """Items (clips or graphs), ready to train on. An item has one example per window."""

    names: list[str]
    groups: list[str]
    classes: tuple[str, ...]
    targets: np.ndarray  # (items, C), boolean
    splits: dict[int, Split]
    store: FrameStore | GraphStore
    owners: np.ndarray  # (examples,) the item of each, ascending
    audible: np.ndarray  # (examples,)
    digest: str
    clips: list[Clip] = field(default_factory=list)  # if the items are audio
    skipped: list[str] = field(default_factory=list)

    @property
    def multi_label(self) -> bool:
        return bool((self.targets.sum(1) > 1).any())

    def examples_of(self, items: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, items))


def target_matrix(labels: Sequence[Sequence[str]], classes: Sequence[str]) -> np.ndarray:
    column = {name: index for index, name in enumerate(classes)}
    targets = np.zeros((len(labels), len(classes)), bool)
    for row, names in zip(targets, labels, strict=True):
        row[[column[name] for name in names]] = True
    return targets
