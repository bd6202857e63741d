"""What the model makes of a stretch: the candidate classes, the pooled groups, and the stretches most like it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from audiograph.audio.reading import Source
from audiograph.audio.windows import read_windows
from audiograph.inference.engines import use_one_torch_thread
from audiograph.inference.exports import is_export
from audiograph.inference.predictor import Predictor
from audiograph.inference.ranking import Hit
from audiograph.inference.search import SearchIndex
from audiograph.runtime.errors import InputError, missing_package

if TYPE_CHECKING:
    from audiograph.inference.groups import Group

CANDIDATES, HITS = 5, 50
LONGEST_QUERY_SECONDS = 30


class Opinions:
    def __init__(self, predictor: Predictor, input: Path, channel: int | None) -> None:
        self.predictor, self.input, self.channel = predictor, input, channel
        self.index: SearchIndex | None = None
        self.scoring, self.searching = threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One window at a time on one thread, which leaves a core to the page."""
        with self.scoring:
            if self.predictor.engine.start_worker:
                self.predictor.engine.start_worker()
            yield

    def window_start(self, start: float, end: float) -> float:
        """Of the window around a stretch, or at the start of a longer one."""
        return max(start - max(self.predictor.audio.window - (end - start), 0) / 2, 0)

    def candidates(self, path: Path, start: float, end: float) -> list[tuple[str, float]]:
        """A detector's highest score for each class within the stretch; another model's score for the window."""
        first, audio = self.window_start(start, end), self.predictor.audio
        window = next(read_windows(Source(path, 0, first, first + audio.window, self.channel), audio))
        with self.turn():
            [scored] = self.predictor.score([window], ["moments"] * self.predictor.spec.model.detect)
        scores = scored.scores
        if scored.moments is not None:
            step = self.predictor.step_seconds
            lowest = min(int((start - first) / step), len(scored.moments) - 1)
            scores = scored.moments[lowest : max(int(np.ceil((end - first) / step)), lowest + 1)].max(0)
        best = np.argsort(-scores)[:CANDIDATES]
        return [(self.predictor.classes[index], float(scores[index])) for index in best if scores[index] > 0]

    def groups(self, path: Path, start: float, end: float) -> list["Group"]:
        if is_export(self.predictor.path):
            raise InputError("an export has no groups; give the .safetensors file as checkpoint to see them")
        try:
            from audiograph.inference.groups import window_groups
        except ModuleNotFoundError as error:
            raise InputError(missing_package(error)) from None
        with self.turn():
            use_one_torch_thread()
            return window_groups(self.predictor, path, start=self.window_start(start, end), channel=self.channel)

    def similar(self, path: Path, start: float, end: float) -> tuple[list[Hit], list[str]]:
        """The hits apart from the stretch itself, and the recordings that could not be searched."""
        with self.searching:
            index = self.index = self.index or SearchIndex(self.predictor, self.input, self.channel)
            recording = Source(path, channel=self.channel)
            example = index.sketcher.example_within(recording, start, min(end, start + LONGEST_QUERY_SECONDS))
            hits = index.search([example], HITS)
            root = index.root.resolve()
            others = [hit for hit in hits if root / hit.file != path or hit.end <= start or hit.start >= end]
            return others, list(index.skipped)
