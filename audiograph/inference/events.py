"""From overlapping windows to events with a start and an end."""

from collections.abc import Iterable, Iterator

import numpy as np

from audiograph.audio.windows import Window
from audiograph.inference.decision import DecisionRule, Prediction, ScoredWindow

CELL_SECONDS = 0.05
MAX_GAP_SECONDS = 1.0
WINDOWS_PER_MOMENT = 5
SUSTAIN = 0.6  # share of the threshold down to which an event carries on
BELOW_PEAK = 1e-3
ABOVE_FLOOR = 2


def sound_span(window: Window, sample_rate: int) -> tuple[float, float]:
    """From the first to the last moment that stands out. A steady sound fills its window."""
    size = round(CELL_SECONDS * sample_rate)
    cells = min(round((window.end - window.start) * sample_rate), len(window.samples)) // size
    if cells:
        power = window.samples[: cells * size].reshape(cells, size).var(axis=1)
        floor, peak = np.sort(power)[[cells // 10, -1]]
        if peak > 2 * ABOVE_FLOOR * floor:
            first, last = np.flatnonzero(power > max(peak * BELOW_PEAK, floor * ABOVE_FLOOR))[[0, -1]]
            end = window.end if last == cells - 1 else window.start + (last + 1) * size / sample_rate
            return window.start + first * size / sample_rate, end
    return window.start, window.end


def timeline(windows: Iterable[ScoredWindow]) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yield (first cell, scores (cells, C), seconds read) for each stretch that no later window covers.

    A window votes only where its sound is, and a cell's score is the mean over all windows that cover it.
    """
    origin, end = 0, 0.0
    votes = np.zeros((0, 0))  # a row per cell from `origin`: the scores, then the count of windows

    def cell(seconds: float) -> int:
        return round(seconds / CELL_SECONDS) - origin

    for window in windows:
        assert window.sound is not None
        settled, votes = votes[: cell(window.start)], votes[cell(window.start) :]
        if len(settled):
            yield origin, settled[:, :-1] / settled[:, -1:], end
        origin, end = origin + cell(window.start), window.end
        grown = np.zeros((max(cell(end), len(votes), 1), len(window.scores) + 1))
        grown[: len(votes), : votes.shape[1]] = votes
        votes = grown
        votes[:, -1] += 1
        votes[cell(window.sound[0]) : max(cell(window.sound[1]), 1), :-1] += window.scores
    yield origin, votes[:, :-1] / votes[:, -1:], end


def find_events(windows: Iterable[ScoredWindow], rule: DecisionRule, threshold: float) -> Iterator[Prediction]:
    """Events in order of start. Each reaches `threshold` somewhere, and its confidence is its peak."""
    running: dict[int, Prediction] = {}
    closed: list[Prediction] = []

    def release() -> Iterator[Prediction]:
        yield from sorted(event for event in closed if event.confidence >= threshold)
        closed.clear()

    for origin, scores, recorded in timeline(windows):
        sustained = (scores > SUSTAIN * threshold) & rule.is_event
        for column in np.flatnonzero(sustained.any(0)).tolist():
            for cell in np.flatnonzero(sustained[:, column]).tolist():
                start, end = (origin + cell) * CELL_SECONDS, min((origin + cell + 1) * CELL_SECONDS, recorded)
                score, event = float(scores[cell, column]), running.get(column)
                if event and start - event.end <= MAX_GAP_SECONDS:
                    start, score = event.start, max(score, event.confidence)
                elif event:
                    closed.append(event)
                running[column] = Prediction(start, end, rule.classes[column], score)
        now = (origin + len(scores)) * CELL_SECONDS
        closed += [running.pop(key) for key, event in list(running.items()) if now - event.end > MAX_GAP_SECONDS]
        if not running:
            yield from release()
    closed += running.values()
    yield from release()
