"""From the moments of overlapping windows to events with a start and an end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from audiograph.audio.windows import Window
from audiograph.inference.decision import SUSTAIN, Prediction, ScoredWindow

MAX_GAP_SECONDS = 0.5
CELL_SECONDS = 0.05  # the step of a model that has only window scores
BELOW_PEAK = 1e-3
ABOVE_FLOOR = 2


class Moments(NamedTuple):
    times: np.ndarray  # (steps,) the second at which each step starts
    scores: np.ndarray  # (steps, C)
    end: float  # of the audio read so far


def tapered(steps: int) -> np.ndarray:
    """Weights of a detector's moments: it knows least at a window's ends."""
    return np.sin(np.pi * (np.arange(steps) + 0.5) / steps)


def spread_scores(window: Window, scores: np.ndarray, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Moments (cells, C) and their weights, for a model that has only window scores.

    Cells that are louder than the window's floor get its scores, and the others zero. Where silence parts two sounds,
    the scores may be those of either, so each sound's cells weigh the square of its share of the amplitude.
    """
    size = round(CELL_SECONDS * sample_rate)
    cells = len(window.samples) // size
    power = window.samples[: cells * size].reshape(cells, size).var(axis=1)
    heard = max(1, round((window.end - window.start) / CELL_SECONDS))
    floor, peak = np.sort(power[:heard])[[min(heard, cells) // 10, -1]]
    sounding, weights = np.ones(cells, bool), np.ones(cells)
    if peak > 2 * ABOVE_FLOOR * floor:  # else the sound is steady, and fills its window
        loud = np.flatnonzero(power > max(peak * BELOW_PEAK, floor * ABOVE_FLOOR))
        parts = np.split(loud, np.flatnonzero(np.diff(loud) * CELL_SECONDS > MAX_GAP_SECONDS) + 1)
        amplitudes = np.sqrt([power[part].sum() for part in parts])
        sounding[:] = False
        for part, share in zip(parts, amplitudes / amplitudes.sum(), strict=True):
            sounding[part[0] : part[-1] + 1], weights[part[0] : part[-1] + 1] = True, share**2
    return sounding[:, None] * scores, weights


def timeline(windows: Iterable[ScoredWindow], step_seconds: float) -> Iterator[Moments]:
    """The weighted mean of the windows' moments, yielded as soon as no later window can cover them."""
    origin, end = None, 0.0
    sums = np.zeros((0, 0), np.float32)  # a row per step from `origin`: the weighted scores, then the weight

    def settled(count: int) -> Moments:
        assert origin is not None
        return Moments(
            (origin + np.arange(count)) * step_seconds, sums[:count, :-1] / sums[:count, -1:].clip(1e-9), end
        )

    for window in windows:
        assert window.moments is not None and window.weights is not None
        first, end = round(window.start / step_seconds), window.end
        origin = first if origin is None else origin
        steps = min(len(window.moments), max(1, round(end / step_seconds) - first))
        grown = np.zeros((max(first - origin + steps, len(sums)), window.moments.shape[1] + 1), np.float32)
        grown[: len(sums), : sums.shape[1]] = sums
        sums, weights = grown, window.weights[:steps, None]
        sums[first - origin :][:steps] += np.hstack([window.moments[:steps] * weights, weights])
        if first > origin:
            yield settled(first - origin)
            origin, sums = first, sums[first - origin :]
    if origin is not None:
        yield settled(len(sums))


def find_events(
    blocks: Iterable[Moments], step_seconds: float, classes: Sequence[str], thresholds: np.ndarray, live: bool = False
) -> Iterator[Prediction]:
    """Events in order of start or, if `live`, each as soon as it is over.

    An event reaches its class's threshold somewhere, and its confidence is its peak.
    """
    running: dict[int, Prediction] = {}
    closed: list[Prediction] = []
    longest_gap = (np.ceil(MAX_GAP_SECONDS / step_seconds - 1e-6) - 0.5) * step_seconds  # between two whole steps

    def close(column: int) -> None:
        if (event := running.pop(column)).confidence >= thresholds[column]:
            closed.append(event)

    for times, scores, end in blocks:
        if not len(times):
            continue
        sustained = scores > SUSTAIN * thresholds
        if sustained.any():
            columns, edges = np.diff(sustained, axis=0, prepend=False, append=False).T.nonzero()
            for column, (first, last) in zip(columns[::2].tolist(), edges.reshape(-1, 2).tolist(), strict=True):
                start, peak = float(times[first]), float(scores[first:last, column].max())
                if (earlier := running.get(column)) and start - earlier.end < longest_gap:
                    start, peak = earlier.start, max(peak, earlier.confidence)
                elif earlier:
                    close(column)
                running[column] = Prediction(
                    start, min(float(times[last - 1]) + step_seconds, end), classes[column], peak
                )
        for column, event in list(running.items()):
            if times[-1] + step_seconds - event.end >= longest_gap:
                close(column)
        if live or not running:
            yield from sorted(closed)
            closed.clear()
    for column in list(running):
        close(column)
    yield from sorted(closed)
