"""Node embeddings made small enough to keep for hundreds of hours: a few per second, each 96 signed bytes."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from audiograph.audio.reading import Source
from audiograph.audio.windows import read_windows
from audiograph.inference.decision import ScoredWindow
from audiograph.inference.predictor import Predictor
from audiograph.runtime.errors import AudioError
from audiograph.runtime.jobs import batched

STEP_SECONDS = 0.3
DIMENSIONS = 96
TYPICAL_BYTE = 30  # a component's standard deviation, which leaves room for four of them
LONGEST_EXAMPLE_SECONDS, LONGEST_PAUSE_SECONDS = 5, 1
QUIET_DB, STEADY_DB = 30, 10


class Sketch(NamedTuple):
    steps: np.ndarray  # int8 (steps, D), zero for digital silence
    seconds: float


class Example(NamedTuple):
    """What to look for."""

    vector: np.ndarray  # (D,)
    steps: int  # the length of its hits


class Sketcher:
    def __init__(self, predictor: Predictor) -> None:
        if "nodes" not in predictor.engine.outputs:  # an export of format 1
            predictor = Predictor(predictor.path, "cpu", workers=predictor.workers, outputs=["nodes"])
        self.predictor, self.node_seconds = predictor, predictor.engine.step_seconds
        self.step_seconds = max(1, round(STEP_SECONDS / self.node_seconds)) * self.node_seconds

    def sketch(self, windows: Iterable[ScoredWindow]) -> Sketch:
        """Of a whole recording, from its windows in order."""
        finished, open_step, covered = [], 0, 0.0
        carried: np.ndarray | float = 0  # the sum so far of a step that runs on into the next window
        for window in windows:
            times, nodes = self.new_nodes(window, covered)
            covered = window.end
            if not len(nodes):
                continue
            places = (times / self.step_seconds).astype(int) - open_step
            sums = (np.arange(places[-1] + 1)[:, None] == places).astype(np.float32) @ nodes
            sums[0] += carried
            finished.append(quantised(sums[:-1]))
            carried, open_step = sums[-1], open_step + places[-1]
        return Sketch(np.concatenate([*finished, quantised(np.atleast_2d(carried))]), covered)

    def new_nodes(self, window: ScoredWindow, covered: float) -> tuple[np.ndarray, np.ndarray]:
        """The times and embeddings of the nodes that lie neither in an earlier window nor in the padding."""
        assert window.nodes is not None
        times = window.start + (np.arange(len(window.nodes)) + 0.5) * self.node_seconds
        kept = (times > covered) & (times <= max(window.end, times[0]))
        return times[kept], window.nodes[kept]

    def moments(self, source: Source) -> Iterator[tuple[float, np.ndarray, float]]:
        """The time, embedding and power of each node."""
        audio, covered = self.predictor.audio, 0.0
        size = round(self.node_seconds * audio.sample_rate)
        for batch in batched(read_windows(source, audio), self.predictor.batch_size):
            for window, result in zip(batch, self.predictor.score(batch, ["nodes"]), strict=True):
                for time, node in zip(*self.new_nodes(result, covered), strict=True):
                    first = int((time - window.start) / self.node_seconds) * size
                    yield time, node, float(window.samples[first : first + size].var())
                covered = window.end

    def example(self, source: Source) -> Example:
        """The main sound of a recording, without the quiet around it."""
        _, nodes, power = map(np.array, zip(*self.moments(source), strict=True))
        return self.pooled(nodes[main_sound(power, self.node_seconds)])

    def example_within(self, recording: Source, start: float, end: float) -> Example:
        """A stretch, heard amid its surroundings as the stretches that it is compared with are."""
        margin = max(self.predictor.audio.window - (end - start), 0)
        first = max(start - margin / 2, 0)
        around = Source(recording.audio, recording.sample_rate, first, first + end - start + margin, recording.channel)
        times, nodes, power = map(np.array, zip(*self.moments(around), strict=True))
        outside = np.maximum(np.abs(times - (start + end) / 2) - (end - start) / 2, 0)
        inside = outside == outside.min()
        return self.pooled(nodes[inside][strongest(power[inside], self.node_seconds)])

    def pooled(self, nodes: np.ndarray) -> Example:
        if not nodes.any():
            raise AudioError("is silent")
        vector = unit(nodes @ rotation(nodes.shape[1])).mean(0)
        return Example(vector, max(1, round(len(nodes) * self.node_seconds / self.step_seconds)))


def main_sound(power: np.ndarray, step_seconds: float) -> slice:
    """The strongest run of steps that stand out from the floor, across short pauses."""
    level = 10 * np.log10(np.maximum(power / (power.max() or 1), 1e-12))
    floor = np.percentile(level, 10)
    loud = np.flatnonzero(level >= (-np.inf if floor > -STEADY_DB else max(2 / 3 * floor, -QUIET_DB)))
    if not len(loud):
        return slice(None)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) * step_seconds > LONGEST_PAUSE_SECONDS) + 1)
    run = max(runs, key=lambda steps: power[steps].sum())
    part = strongest(power[run[0] : run[-1] + 1], step_seconds)
    return slice(run[0] + part.start, run[0] + part.stop)


def strongest(power: np.ndarray, step_seconds: float) -> slice:
    size = min(len(power), max(1, round(LONGEST_EXAMPLE_SECONDS / step_seconds)))
    first = int(np.convolve(power, np.ones(size), "valid").argmax())
    return slice(first, first + size)


@cache
def rotation(features: int) -> np.ndarray:
    """(F, D). Random axes keep angles and share the range out evenly. `RandomState` never changes its numbers."""
    axes, _ = np.linalg.qr(np.random.RandomState(0).standard_normal((features, min(features, DIMENSIONS))))
    return axes.astype(np.float32)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def quantised(nodes: np.ndarray) -> np.ndarray:
    vectors = unit(nodes @ rotation(nodes.shape[1]))
    return (vectors * TYPICAL_BYTE * vectors.shape[1] ** 0.5).round().clip(-127, 127).astype(np.int8)
