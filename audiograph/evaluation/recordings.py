"""Scoring any checkpoint's events on annotated recordings, at every threshold in one pass over the audio."""

import heapq
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Annotated
from audiograph.datasets.contents import counted
from audiograph.datasets.stretches import seconds_held
from audiograph.evaluation.events import COLLAR_SECONDS, Scoreboard, Tallies, Tally, detection_summary, sweep
from audiograph.evaluation.metrics import WORST_MISTAKES
from audiograph.inference.decision import DecisionRule, DecodeOptions
from audiograph.inference.events import Moments, timeline
from audiograph.inference.predictor import Predictor
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import AudioError, InputError

THRESHOLDS = np.linspace(0.05, 0.95, 19).round(2)
USED = 0  # the row of `predict`'s own thresholds; THRESHOLDS follow it
NEEDS_NEGATIVES = ("precision", "f1", "mean_class_f1")


class Mistake(NamedTuple):
    confidence: float | None  # None for an event that was missed
    file: str
    start: float
    end: float
    label: str


class Outcome(NamedTuple):
    """Of one recording, or of several."""

    tallies: Tallies
    seconds: float
    false_alarms: list[Mistake]  # the most confident
    missed: list[Mistake]  # the first
    unscored: Counter[str]  # detections of the other classes

    def plus(self, other: "Outcome") -> "Outcome":
        return Outcome(
            self.tallies.plus(other.tallies),
            self.seconds + other.seconds,
            heapq.nlargest(WORST_MISTAKES, self.false_alarms + other.false_alarms),
            (self.missed + other.missed)[:WORST_MISTAKES],
            self.unscored + other.unscored,
        )


class EventEvaluation:
    """Detections count for the classes that are `scored` (C,)."""

    def __init__(
        self, predictor: Predictor, options: DecodeOptions, scored: np.ndarray, collar: float = COLLAR_SECONDS
    ) -> None:
        self.predictor, self.classes, self.scored, self.collar = predictor, predictor.classes, scored, collar
        self.options = options.model_copy(update={"mode": "events"})
        rule = DecisionRule(predictor.spec, options)
        used = np.where(rule.is_event & rule.wanted, rule.event_thresholds, np.inf)
        self.thresholds = np.vstack([used, np.where(scored, THRESHOLDS[:, None], np.inf)])

    def run(self, recordings: Sequence[Annotated]) -> tuple[dict[str, Any], list[str]]:
        """The figures, and what was skipped."""
        total, counted_in, skipped, done = None, [], [], 0.0

        def skip(recording: Annotated, cause: object) -> None:
            skipped.append(f"{recording.name}: {cause}")
            say(f"skipped {skipped[-1]}")

        def reported(blocks: Iterable[Moments]) -> Iterator[Moments]:
            for block in blocks:
                report(done + block.end)
                yield block

        sources = (Source(each.path, channel=self.options.channel) for each in recordings)
        lengths = [seconds_held(each.path, 0, None) for each in recordings]
        with progress("detecting", int(sum(lengths)) + 1) as report:
            streams = self.predictor.windows(sources, self.options)
            for windows, recording, length in zip(streams, recordings, lengths, strict=True):
                try:
                    outcome = self.score(recording, reported(timeline(windows, self.predictor.step_seconds)))
                except AudioError as error:
                    skip(recording, error)
                    continue
                finally:
                    done += length
                if late := sum(event.start > outcome.seconds for event in recording.events):
                    skip(recording, f"{counted(late, 'event')} marked after its end at {outcome.seconds:g} s")
                total = outcome if total is None else total.plus(outcome)
                counted_in.append(recording)
        if total is None:
            raise InputError(f"none of the recordings can be read, such as {skipped[0]}")
        return self.figures(total, counted_in), skipped

    def score(self, recording: Annotated, blocks: Iterable[Moments]) -> Outcome:
        seconds, false_alarms, unscored = 0.0, list[Mistake](), Counter[str]()

        def measured() -> Iterator[Moments]:
            nonlocal seconds
            for block in blocks:
                seconds = block.end
                yield block

        names = {self.classes[column] for column in np.flatnonzero(self.scored).tolist()}
        truth = [event for event in recording.events if event.label in names]
        rejected = recording.rejected if recording.partial else None
        board = Scoreboard(truth, self.classes, len(self.thresholds), self.collar, rejected)
        for row, column, event in sweep(measured(), self.predictor.step_seconds, self.thresholds):
            if not self.scored[column]:
                unscored[self.classes[column]] += 1
            elif board.matcher(row, column).add(event.start, event.end) and row == USED:
                keep = heapq.heappush if len(false_alarms) < WORST_MISTAKES else heapq.heappushpop
                keep(false_alarms, Mistake(event.confidence, recording.name, *event[:2], self.classes[column]))
        missed = [
            Mistake(None, recording.name, start, min(end, seconds), label)
            for start, end, label in heapq.nsmallest(WORST_MISTAKES, board.missed(USED))
            if start <= seconds
        ]
        return Outcome(board.tallies(seconds), seconds, sorted(false_alarms, reverse=True), missed, unscored)

    def figures(self, outcome: Outcome, recordings: Sequence[Annotated]) -> dict[str, Any]:
        tallies, partial = outcome.tallies, sum(bool(each.partial) for each in recordings)
        curve = {threshold: tallies.at(row) for row, threshold in enumerate(THRESHOLDS.tolist(), USED + 1)}
        figures = detection_summary(tallies.at(USED), curve, self.classes)
        rejected = {event.label for each in recordings for event in each.rejected}
        can_be_wrong = np.isin(self.classes, list(rejected)) | (partial < len(recordings))
        if not (can_be_wrong & self.scored).any():
            forget_precision(figures)
        return figures | {
            "collar": self.collar,
            "recordings": len(recordings),
            "partial_recordings": partial,
            "seconds": outcome.seconds,
            "thresholds": self.by_name(self.thresholds[USED]),
            "suggested": self.suggestion(tallies.events, can_be_wrong),
            "unscored": dict(outcome.unscored.most_common()),
            "false_alarms": list(map(as_row, outcome.false_alarms)),
            "missed": list(map(as_row, outcome.missed)),
        }

    def by_name(self, thresholds: np.ndarray) -> dict[str, float]:
        return {self.classes[column]: float(thresholds[column]) for column in np.flatnonzero(self.scored).tolist()}

    def suggestion(self, tally: Tally, can_be_wrong: np.ndarray) -> dict[str, Any] | None:
        """Each class keeps its threshold unless others give a better F1; the middle one of those has most margin."""
        f1, rows = tally.f1, np.full(len(self.classes), USED)
        for column in np.flatnonzero(can_be_wrong & (f1.max(0) > f1[USED])):
            best = np.flatnonzero(f1[:, column] == f1[:, column].max())
            rows[column] = best[len(best) // 2]
        if not (can_be_wrong & tally.true.any(0)).any():
            return None
        thresholds = self.by_name(self.thresholds[rows, np.arange(len(rows))])
        # A comma parts the classes of `threshold=`. Names are compared after NFKC, which reads a wide comma as one.
        parts = [f"{name.replace(',', '，')}:{threshold:g}" for name, threshold in thresholds.items()]
        return {
            "argument": shlex.quote(f"threshold={','.join(parts)}"),
            "thresholds": thresholds,
            "note": "chosen on this data, so these figures are optimistic",
            **tally.at(rows).figures(),
        }


def forget_precision(figures: dict[str, Any]) -> None:
    """Where nothing is known to be absent, a model that reports everything would seem perfect."""
    for key, value in figures.items():
        if isinstance(value, dict):
            forget_precision(value)
        elif key in NEEDS_NEGATIVES:
            figures[key] = None


def as_row(mistake: Mistake) -> dict[str, Any]:
    row = {"file": mistake.file, "start": round(mistake.start, 3), "end": round(mistake.end, 3), "label": mistake.label}
    return row if mistake.confidence is None else row | {"confidence": round(mistake.confidence, 4)}
