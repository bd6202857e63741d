"""A detector's moments on scenes mixed from clips that it did not train on, and the thresholds that they suggest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from audiograph.datasets.clips import Event
from audiograph.evaluation.events import Scoreboard, Tallies, Tally, detection_summary, sweep
from audiograph.inference.decision import DecisionRule, Prediction
from audiograph.inference.events import MAX_GAP_SECONDS, Moments
from audiograph.models.spec import ModelSpec
from audiograph.runtime.files import write_bytes

THRESHOLDS = np.linspace(0.3, 0.9, 13).round(2)
EVENTS_TO_TRUST = 100  # a class with this many gets the mean of its own best threshold and the common one
MISS_WEIGHT = 0.25  # against a false alarm: scenes bury far more sounds, and hold far less background, than recordings


class HeldOutScenes(NamedTuple):
    scores: np.ndarray  # (scenes, steps, C)
    marks: np.ndarray  # the same shape: 1 where a class sounds, 0 where it does not, -1 where that is unknown
    step_seconds: np.ndarray  # (1,)

    def save(self, path: Path) -> None:
        write_bytes(path, save(self._asdict()))

    @classmethod
    def load(cls, path: Path) -> "HeldOutScenes":
        return cls(**load_file(path))

    def average_precision(self, columns: np.ndarray) -> dict[int, float]:
        """Over moments, for each of the classes `columns` that occurs."""
        scores, marks = (part.reshape(-1, part.shape[2]) for part in (self.scores, self.marks))
        occurring = [column for column in columns.tolist() if (marks[:, column] > 0).any()]
        return {column: average_precision(scores[:, column], marks[:, column]) for column in occurring}

    def tallies(self, rule: DecisionRule, thresholds: np.ndarray) -> Tallies:
        """At each row of the `thresholds` (R, C)."""
        step, columns = float(self.step_seconds[0]), np.flatnonzero(rule.is_event).tolist()
        sounding, scores = self.marks > 0, self.scores.astype(np.float32) * (self.marks >= 0)
        truth = [
            Event(event.start, event.end, rule.classes[column])
            for column in columns
            for _, event in events_in(sounding[..., column].astype(np.float32), step, np.array([0.5]))
        ]
        board = Scoreboard(truth, rule.classes, len(thresholds))
        for column in columns:
            for row, event in events_in(scores[..., column], step, thresholds[:, column]):
                board.matcher(row, column).add(event.start, event.end)
        seconds = scores[..., 0].size * step  # without the silence that parts the scenes
        return Tallies(*(replace(tally, seconds=seconds) for tally in board.tallies(np.inf)))

    def tally(self, rule: DecisionRule, thresholds: np.ndarray | float) -> Tally:
        return self.tallies(rule, np.broadcast_to(thresholds, (1, len(rule.classes)))).events.at(0)


def average_precision(scores: np.ndarray, marks: np.ndarray) -> float:
    """The mean, over the moments in which a class sounds, of the precision with that moment's score as threshold."""
    known, sounding = (np.sort(scores[chosen].astype(np.float32)) for chosen in (marks >= 0, marks > 0))
    right, reached = (len(part) - np.searchsorted(part, sounding) for part in (sounding, known))
    return float(np.mean(right / reached))


def events_in(scores: np.ndarray, step: float, thresholds: np.ndarray) -> Iterator[tuple[int, Prediction]]:
    """One class's events in `scores` (scenes, steps) at each of the `thresholds`, with the threshold's index.

    The scenes lie end to end, parted by silence, and each starts on a whole second, as segments do.
    """
    scenes = np.flatnonzero(scores.max(1) >= thresholds.min())  # most lack the class, and need no decoding
    if len(scenes):
        padded = np.pad(scores[scenes], ((0, 0), (1, 1)))
        period = np.ceil(padded.shape[1] * step + MAX_GAP_SECONDS)
        times = scenes[:, None] * period + (np.arange(padded.shape[1]) - 1) * step
        block = Moments(times.ravel(), padded.reshape(-1, 1), np.inf)
        yield from ((row, event) for row, _, event in sweep([block], step, thresholds[:, None]))


def best_thresholds(curves: Sequence[Sequence[Tally]]) -> np.ndarray:
    """Per class, from each fold's tallies at THRESHOLDS: the best event F0.5, drawn towards that of all classes."""
    tallies = [sum(folds[1:], folds[0]) for folds in zip(*curves, strict=True)]
    hits, total = np.array([[tally.hits, tally.found + MISS_WEIGHT * tally.true] for tally in tallies]).transpose(
        1, 0, 2
    )

    def best(merit: np.ndarray) -> np.ndarray:
        return THRESHOLDS[::-1][merit[::-1].argmax(0)]  # of equals the highest, which has the fewest false alarms

    trust = tallies[0].true / (tallies[0].true + EVENTS_TO_TRUST)
    return (
        trust * best(hits / total.clip(MISS_WEIGHT)) + (1 - trust) * best(hits.sum(1) / total.sum(1).clip(1))
    ).round(2)


def detection_figures(folds: Mapping[int, HeldOutScenes], spec: ModelSpec, choose: bool) -> dict[str, Any]:
    """If thresholds are to be chosen, each fold is scored with those of the other folds."""
    rule = DecisionRule(spec)
    grid = THRESHOLDS[:, None].repeat(len(spec.classes), axis=1)
    swept = {fold: part.tallies(rule, grid) for fold, part in folds.items()}
    curves = {fold: [part.events.at(row) for row in range(len(grid))] for fold, part in swept.items()}

    def thresholds(without: int | None) -> np.ndarray:
        others = [curve for fold, curve in curves.items() if fold != without]
        return best_thresholds(others) if choose and others else rule.event_thresholds

    about = {
        "scenes": sum(len(part.scores) for part in folds.values()),
        "thresholds": dict(zip(spec.classes, thresholds(None).tolist(), strict=True)),
    }
    if not folds:
        return about | {"folds": {}}
    used = {fold: part.tallies(rule, thresholds(fold)[None]).at(0) for fold, part in folds.items()}
    precisions = {fold: moment_precision(part, rule) for fold, part in folds.items()}
    pooled = reduce(Tallies.plus, swept.values())
    curve = {threshold: pooled.at(row) for row, threshold in enumerate(THRESHOLDS.tolist())}
    return detection_summary(reduce(Tallies.plus, used.values()), curve, spec.classes) | {
        "moment_average_precision": float(np.mean(list(precisions.values()))),
        **about,
        "folds": {
            str(fold): {"moment_average_precision": precisions[fold], "f1": part.events.figures()["f1"]}
            for fold, part in used.items()
        },
    }


def moment_precision(scenes: HeldOutScenes, rule: DecisionRule) -> float:
    return float(np.mean(list(scenes.average_precision(np.flatnonzero(rule.is_event)).values()) or [0]))
