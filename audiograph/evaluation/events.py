"""Detected events against true ones. An event is right if its class is, and its onset is within the collar."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from audiograph.datasets.clips import Event

COLLAR_SECONDS = 0.5


@dataclass(frozen=True)
class Tally:
    """Counts per class (C,), which add up over recordings."""

    hits: np.ndarray
    found: np.ndarray
    true: np.ndarray
    onset_errors: np.ndarray  # seconds, summed over the hits
    seconds: float  # of audio

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


def match_onsets(found: Sequence[float], true: Sequence[float], collar: float) -> list[float]:
    """The onset error of each pair in a largest matching. Both are sorted, so pairing from the left finds one."""
    errors, candidates = [], iter(found)
    onset = next(candidates, np.inf)
    for wanted in true:
        while onset < wanted - collar - 1e-9:
            onset = next(candidates, np.inf)
        if onset <= wanted + collar + 1e-9:
            errors.append(abs(onset - wanted))
            onset = next(candidates, np.inf)
    return errors


def tally_events(
    found: Iterable[Event],
    truth: Iterable[Event],
    classes: Sequence[str],
    seconds: float,
    collar: float = COLLAR_SECONDS,
) -> Tally:
    """For one recording of `seconds`."""
    onsets: list[dict[str, list[float]]] = [defaultdict(list), defaultdict(list)]
    for by_class, events in zip(onsets, (found, truth), strict=True):
        for event in sorted(events):
            by_class[event.label].append(event.start)
    errors = [match_onsets(onsets[0][name], onsets[1][name], collar) for name in classes]
    counts = [np.array([len(by_class[name]) for name in classes]) for by_class in onsets]
    return Tally(np.array(list(map(len, errors))), counts[0], counts[1], np.array(list(map(sum, errors))), seconds)


def event_summary(tally: Tally, classes: Sequence[str]) -> dict[str, Any]:
    def figures(chosen: slice | int) -> dict[str, Any]:
        hits, found, true, error = (float(np.sum(part[chosen])) for part in astuple(tally)[:4])
        return {
            "precision": hits / found if found else 0,
            "recall": hits / true if true else 0,
            "f1": 2 * hits / (found + true) if found + true else 0,
            "false_alarms_per_hour": (found - hits) * 3600 / tally.seconds if tally.seconds else 0,
            "onset_error": error / hits if hits else None,
            "events": int(true),
        }

    occurring = np.flatnonzero(tally.found + tally.true).tolist()
    return figures(slice(None)) | {"classes": {classes[column]: figures(column) for column in occurring}}
