"""Detected events against true ones.

By event, a detection is right if its class is, and its onset is within the collar. By segment, each second in which a
class is detected is right if the class sounds in it.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from audiograph.datasets.clips import Event
from audiograph.evaluation.matching import Matcher, Reference, segments_of
from audiograph.inference.decision import Prediction
from audiograph.inference.events import Moments, find_events

COLLAR_SECONDS = 0.5


@dataclass(frozen=True)
class Tally:
    """Counts per class (C,), or per row of thresholds and class (R, C), which add up over recordings."""

    hits: np.ndarray
    found: np.ndarray
    true: np.ndarray
    onset_errors: np.ndarray  # seconds, summed over the hits
    seconds: float  # of completely annotated audio
    unrated: np.ndarray | int = 0  # false alarms outside those seconds

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def at(self, rows: int | np.ndarray) -> "Tally":
        """One row of thresholds, or one (C,) for each class."""
        place = rows, np.arange(self.hits.shape[1])
        return Tally(*(part[place] if np.ndim(part) else part for part in vars(self).values()))

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / (self.found + self.true).clip(1)

    def figures(self, chosen: slice | int = slice(None)) -> dict[str, Any]:
        """Of one class, or of all together."""
        parts = self.hits, self.found, self.true, self.onset_errors, np.broadcast_to(self.unrated, self.hits.shape)
        hits, found, true, error, unrated = (float(part[chosen].sum()) for part in parts)
        return {
            "precision": hits / found if found else 0,
            "recall": hits / true if true else 0,
            "f1": 2 * hits / (found + true) if found + true else 0,
            "false_alarms_per_hour": (found - hits - unrated) * 3600 / self.seconds if self.seconds else None,
            "onset_error": error / hits if hits else None,
            "events": int(true),
            "detected": int(found),
            "hits": int(hits),
        }


class Tallies(NamedTuple):
    events: Tally
    segments: Tally

    def plus(self, other: "Tallies") -> "Tallies":
        return Tallies(self.events + other.events, self.segments + other.segments)

    def at(self, rows: int | np.ndarray) -> "Tallies":
        return Tallies(self.events.at(rows), self.segments.at(rows))


class Scoreboard:
    """One recording's counts, for `rows` of thresholds. Give `rejected` if the recording is only partly annotated."""

    def __init__(
        self,
        truth: Iterable[Event],
        classes: Sequence[str],
        rows: int = 1,
        collar: float = COLLAR_SECONDS,
        rejected: Iterable[Event] | None = None,
    ) -> None:
        self.classes, self.rows, self.collar, self.partial = classes, rows, collar, rejected is not None
        self.truth, self.rejected = by_label(truth), by_label(rejected or ())
        self.references: dict[int, Reference] = {}
        self.matchers: dict[tuple[int, int], Matcher] = {}

    def reference(self, column: int) -> Reference:
        if column not in self.references:
            name = self.classes[column]
            self.references[column] = Reference(self.truth[name], self.rejected[name] if self.partial else None)
        return self.references[column]

    def matcher(self, row: int, column: int) -> Matcher:
        if (row, column) not in self.matchers:
            self.matchers[row, column] = Matcher(self.reference(column), self.collar)
        return self.matchers[row, column]

    @property
    def true_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.classes) if self.truth.get(name)]

    def missed(self, row: int) -> Iterator[Event]:
        for column in self.true_columns:
            matched = set(self.matcher(row, column).matched)
            yield from (event for index, event in enumerate(self.reference(column).events) if index not in matched)

    def tallies(self, seconds: float) -> Tallies:
        """True events that start after the recording's `seconds` cannot be missed."""
        events, segments = np.zeros((2, 4, self.rows, len(self.classes)))  # hits, found, true, onset errors
        for (row, column), matcher in self.matchers.items():
            events[:, row, column] = len(matcher.matched), matcher.found, 0, matcher.onset_errors
            segments[:2, row, column] = matcher.segment_hits, matcher.segments_found
        for column in self.true_columns:
            reference = self.reference(column)
            events[2, :, column] = np.maximum(bisect_right(reference.onsets, seconds), events[0, :, column])
            segments[2, :, column] = reference.segments.between(*segments_of(0, seconds))

        def tally(hits: np.ndarray, found: np.ndarray, true: np.ndarray, errors: np.ndarray) -> Tally:
            return Tally(hits, found, true, errors, 0 if self.partial else seconds, (found - hits) * self.partial)

        return Tallies(tally(*events), tally(*segments))


def by_label(events: Iterable[Event]) -> defaultdict[str, list[Event]]:
    found = defaultdict(list)
    for event in events:
        found[event.label].append(event)
    return found


def sweep(blocks: Iterable[Moments], step: float, thresholds: np.ndarray) -> Iterator[tuple[int, int, Prediction]]:
    """`predict`'s events at each finite one of the `thresholds` (R, C), with its row and column, in one pass.

    The decoder treats classes apart, so each threshold is given to it as a class of its own.
    """
    rows, columns = (part.tolist() for part in np.isfinite(thresholds).nonzero())
    repeated = (block._replace(scores=block.scores[:, columns]) for block in blocks)
    for event in find_events(repeated, step, list(map(str, range(len(rows)))), thresholds[rows, columns], live=True):
        yield rows[int(event.label)], columns[int(event.label)], event


def tally_events(
    found: Iterable[Event],
    truth: Iterable[Event],
    classes: Sequence[str],
    seconds: float,
    collar: float = COLLAR_SECONDS,
) -> Tally:
    """For one recording of `seconds`."""
    board, detected = Scoreboard(truth, classes, collar=collar), by_label(sorted(found))
    for column, name in enumerate(classes):
        for event in detected[name]:
            board.matcher(0, column).add(event.start, event.end)
    return board.tallies(seconds).events.at(0)


def event_summary(tally: Tally, classes: Sequence[str]) -> dict[str, Any]:
    occurring = np.flatnonzero(tally.found + tally.true).tolist()
    return tally.figures() | {"classes": {classes[column]: tally.figures(column) for column in occurring}}


def detection_summary(used: Tallies, curve: dict[float, Tallies], classes: Sequence[str]) -> dict[str, Any]:
    """Figures by event and by segment at the thresholds that were `used`, and by event at each of the `curve`'s."""

    def of(chosen: slice | int, along: Sequence[str]) -> dict[str, Any]:
        by_segment, points = used.segments.figures(chosen), [part.events.figures(chosen) for part in curve.values()]
        points = [point if point["detected"] else point | {"precision": None} for point in points]  # a gap, not a fall
        return used.events.figures(chosen) | {
            "segments": {key: by_segment[key] for key in shares},
            "curves": {key: [point[key] and round(point[key], 4) for point in points] for key in along},
        }

    shares, events = ("precision", "recall", "f1"), used.events
    overall = of(slice(None), (*shares, "false_alarms_per_hour"))
    overall["curves"] = {"threshold": list(curve), **overall["curves"]}
    occurring = np.flatnonzero(events.found + events.true).tolist()
    return overall | {
        "mean_class_f1": float(events.f1[events.true > 0].mean()) if events.true.any() else 0,
        "classes": {classes[column]: of(column, shares) for column in occurring},
    }
