"""A detector's moments on scenes mixed from clips that it did not train on, and the thresholds that they suggest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from audiograph.datasets.clips import Event
from audiograph.evaluation.events import Tally, event_summary, tally_events
from audiograph.inference.decision import DecisionRule
from audiograph.inference.events import MAX_GAP_SECONDS, Moments, find_events
from audiograph.models.spec import ModelSpec
from audiograph.runtime.files import write_bytes

THRESHOLDS = np.linspace(0.3, 0.9, 13).round(2)
EVENTS_TO_TRUST = 100  # a class with this many gets the mean of its own best threshold and the common one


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
        from sklearn.metrics import average_precision_score

        scores, marks = (part.reshape(-1, part.shape[2]).T for part in (self.scores, self.marks))
        return {
            column: float(average_precision_score(marks[column][known], scores[column][known].astype(np.float32)))
            for column in columns.tolist()
            if (marks[column][known := marks[column] >= 0] > 0).any()
        }

    def events(self, values: np.ndarray, classes: Sequence[str], thresholds: np.ndarray) -> list[Event]:
        """Those in `values`, with the scenes end to end and enough silence between them to keep them apart."""
        step = float(self.step_seconds[0])
        apart = np.pad(values.astype(np.float32), ((0, 0), (0, 2 * round(MAX_GAP_SECONDS / step) + 2), (0, 0)))
        scores = apart.reshape(-1, values.shape[2])
        block = Moments(np.arange(len(scores)) * step, scores, np.inf)
        return [Event(*found[:3]) for found in find_events([block], step, classes, thresholds)]

    def tally(self, rule: DecisionRule, thresholds: np.ndarray) -> Tally:
        truth = self.events(self.marks > 0, rule.classes, np.where(rule.is_event, 0.5, np.inf))
        found = self.events(self.scores * (self.marks >= 0), rule.classes, np.where(rule.is_event, thresholds, np.inf))
        return tally_events(found, truth, rule.classes, self.scores[..., 0].size * float(self.step_seconds[0]))


def best_thresholds(curves: Sequence[Sequence[Tally]]) -> np.ndarray:
    """Per class, from each fold's tallies at THRESHOLDS: the best event F1, drawn towards that of all classes."""
    tallies = [sum(folds[1:], folds[0]) for folds in zip(*curves, strict=True)]
    hits, total = np.array([[tally.hits, tally.found + tally.true] for tally in tallies]).transpose(1, 0, 2)

    def best(f1: np.ndarray) -> np.ndarray:
        return THRESHOLDS[::-1][f1[::-1].argmax(0)]  # of equals the highest, which has the fewest false alarms

    trust = tallies[0].true / (tallies[0].true + EVENTS_TO_TRUST)
    return (trust * best(hits / total.clip(1)) + (1 - trust) * best(hits.sum(1) / total.sum(1).clip(1))).round(2)


def detection_figures(folds: Mapping[int, HeldOutScenes], spec: ModelSpec, choose: bool) -> dict[str, Any]:
    """If thresholds are to be chosen, each fold is scored with those of the other folds."""
    rule = DecisionRule(spec)
    given = rule.event_thresholds
    curves = {fold: [part.tally(rule, t) for t in THRESHOLDS] for fold, part in folds.items()} if choose else {}

    def thresholds(without: int | None) -> np.ndarray:
        others = [curve for fold, curve in curves.items() if fold != without]
        return best_thresholds(others) if others else given

    tallies = {fold: part.tally(rule, thresholds(fold)) for fold, part in folds.items()}
    precisions = {fold: moment_precision(part, rule) for fold, part in folds.items()}
    first, *rest = tallies.values()
    return event_summary(sum(rest, first), spec.classes) | {
        "moment_average_precision": float(np.mean(list(precisions.values()))),
        "scenes": sum(len(part.scores) for part in folds.values()),
        "thresholds": dict(zip(spec.classes, thresholds(None).tolist(), strict=True)),
        "folds": {
            str(fold): {"moment_average_precision": precisions[fold], "f1": event_summary(tally, spec.classes)["f1"]}
            for fold, tally in tallies.items()
        },
    }


def moment_precision(scenes: HeldOutScenes, rule: DecisionRule) -> float:
    return float(np.mean(list(scenes.average_precision(np.flatnonzero(rule.is_event)).values()) or [0]))
