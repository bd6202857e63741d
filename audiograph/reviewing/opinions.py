"""What the model makes of a stretch: the candidate classes, the pooled groups, and the stretches most like it."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from audiograph.audio.reading import Source
from audiograph.audio.windows import read_windows
from audiograph.inference.engines import use_one_torch_thread
from audiograph.inference.exports import is_export
from audiograph.inference.predictor import Predictor
from audiograph.inference.ranking import Hit
from audiograph.inference.search import SearchIndex
from audiograph.runtime.errors import InputError, how_to_install
from audiograph.runtime.jobs import follow_parent

CANDIDATES, HITS = 5, 50
LONGEST_QUERY_SECONDS = 30


class Opinions:
    def __init__(self, predictor: Predictor, input: Path, channel: int | None) -> None:
        self.predictor, self.input, self.channel = predictor, input, channel
        self.index: SearchIndex | None = None
        self.worker: ProcessPoolExecutor | None = None
        self.scoring, self.grouping, self.searching = threading.Lock(), threading.Lock(), threading.Lock()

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

    def groups(self, path: Path, start: float, end: float) -> list[dict[str, Any]]:
        if is_export(self.predictor.path):
            raise InputError("an export has no groups; give the .safetensors file as checkpoint to see them")
        if find_spec("torch") is None:
            raise InputError(how_to_install("torch"))
        window = path, self.window_start(start, end), self.channel
        with self.grouping:
            if "torch" in sys.modules:
                return pooled_groups(self.predictor, *window)
            # Importing torch holds the interpreter for seconds, during which the page would get no answer.
            self.worker = self.worker or ProcessPoolExecutor(1, get_context("spawn"), follow_parent)
            try:
                return self.worker.submit(pooled_groups, self.predictor.path, *window).result()
            except BrokenProcessPool:
                self.worker = None
                raise InputError("the process that finds them was killed (out of memory?)") from None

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


@cache
def predictor_at(checkpoint: Path) -> Predictor:
    return Predictor(checkpoint, "cpu")


def pooled_groups(model: Predictor | Path, path: Path, start: float, channel: int | None) -> list[dict[str, Any]]:
    """As plain values, which can be received without torch."""
    from audiograph.inference.groups import window_groups

    use_one_torch_thread()
    predictor = predictor_at(model) if isinstance(model, Path) else model
    groups = window_groups(predictor, path, start=start, channel=channel)
    return [{"stretches": group.stretches.tolist(), "label": group.label} for group in groups]
