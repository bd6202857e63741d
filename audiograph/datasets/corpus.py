"""Labelled data that is ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.datasets.clips import Clip, Event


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


class TimedWindow(NamedTuple):
    """A window of an annotated recording. Its times count from the window's start."""

    example: int  # its place in the store, after the items' own windows
    path: Path
    events: tuple[Event, ...]
    rejected: tuple[Event, ...]
    complete: bool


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
    weights: np.ndarray | None = None  # (items,) how often each is drawn, if not all alike
    timed: Sequence[TimedWindow] = ()
    rooms: Sequence[Path] = ()

    @property
    def multi_label(self) -> bool:
        return bool((self.targets.sum(1) > 1).any())

    def examples_of(self, items: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, items))

    def audible_examples_of(self, items: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, items) & self.audible)

    def draw_chances(self, items: np.ndarray, balance: bool) -> tuple[np.ndarray, np.ndarray]:
        """The audible examples of `items`, and how often each is drawn. `balance` takes negatives as one more class."""
        examples = self.audible_examples_of(items)
        chances = np.ones(len(examples)) if self.weights is None else self.weights[self.owners[examples]].astype(float)
        if balance:
            targets = self.targets[self.owners[examples]]
            targets = np.column_stack([targets, ~targets.any(1)]) & (chances > 0)[:, None]
            chances = chances * (targets / targets.sum(0).clip(1)).max(1)
        return examples, chances

    def rooms_of(self, fold: int) -> tuple[Sequence[Path], Sequence[Path]]:
        """The rooms to train in and to test in. They are dealt out among the folds, if there are enough."""
        folds = list(self.splits)
        if fold not in folds or len(self.rooms) < len(folds):
            return self.rooms, ()
        test = self.rooms[folds.index(fold) :: len(folds)]
        return [room for room in self.rooms if room not in test], test


def target_matrix(labels: Sequence[Sequence[str]], classes: Sequence[str]) -> np.ndarray:
    column = {name: index for index, name in enumerate(classes)}
    targets = np.zeros((len(labels), len(classes)), bool)
    for row, names in zip(targets, labels, strict=True):
        row[[column[name] for name in names]] = True
    return targets
