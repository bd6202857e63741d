"""The forms that labelled data takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.audio.reading import Source
from audiograph.runtime.errors import InputError

MAX_CLASSES = 20_000


@dataclass(frozen=True)
class Clip:
    name: str
    source: Source
    labels: tuple[str, ...]
    group: str  # the recording that it is a piece of
    fold: int | None = None


class Listing(NamedTuple):
    """Clips as found, before any is decoded."""

    clips: list[Clip]
    classes: tuple[str, ...]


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


def listing_of(clips: list[Clip]) -> Listing:
    classes = tuple(sorted({label for clip in clips for label in clip.labels}))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the data has {len(classes)} classes, and the limit is {MAX_CLASSES}")
    return Listing(clips, classes)


def target_matrix(labels: Sequence[Sequence[str]], classes: Sequence[str]) -> np.ndarray:
    column = {name: index for index, name in enumerate(classes)}
    targets = np.zeros((len(labels), len(classes)), bool)
    for row, names in zip(targets, labels, strict=True):
        row[[column[name] for name in names]] = True
    return targets
