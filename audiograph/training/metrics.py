"""Figures about verdicts, shared by training's report and `evaluate`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from audiograph.inference.results import LABEL_SEPARATOR
from audiograph.inference.verdicts import Judge

CALIBRATION_BINS = 15
WORST_MISTAKES = 25


class Verdicts(NamedTuple):
    """All three are (items, C)."""

    scores: np.ndarray
    chosen: np.ndarray
    targets: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        """With several labels per clip, all must be right."""
        return (self.chosen == self.targets).all(1)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())


def verdicts_of(judge: Judge, scores: np.ndarray, targets: np.ndarray) -> Verdicts:
    chosen = np.stack([judge.chosen(row) for row in scores])
    chosen[~chosen.any(1)] = ~judge.is_event  # hearing nothing is the right answer for the background class
    return Verdicts(scores, chosen, targets)


def pooled(parts: Sequence[Verdicts]) -> Verdicts:
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))


def calibration_error(verdicts: Verdicts) -> float:
    """Expected gap between the top class's confidence and its accuracy, over equal-width bins."""
    confidence = verdicts.scores.max(1)
    right = np.take_along_axis(verdicts.targets, verdicts.scores.argmax(1)[:, None], 1)[:, 0]
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def summary(verdicts: Verdicts, classes: Sequence[str]) -> dict[str, Any]:
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    figures = precision_recall_fscore_support(verdicts.targets, verdicts.chosen, zero_division=0)
    per_class = {
        name: {"precision": float(precision), "recall": float(recall), "f1": float(f1), "clips": int(clips)}
        for name, precision, recall, f1, clips in zip(classes, *figures, strict=True)
    }
    present = np.flatnonzero(verdicts.targets.any(0))
    average_precision = [average_precision_score(verdicts.targets[:, c], verdicts.scores[:, c]) for c in present]
    return {
        "accuracy": verdicts.accuracy,
        "balanced_accuracy": float(figures[1][present].mean()),
        "mean_average_precision": float(np.mean(average_precision)),
        "clips": len(verdicts.targets),
        "classes": per_class,
    }


def confusion(verdicts: Verdicts) -> np.ndarray:
    """Counts (C, C + 1) of true class against predicted class; the last column is "nothing heard"."""
    hits = verdicts.targets & verdicts.chosen
    wrong = verdicts.chosen & ~verdicts.targets
    wrong = np.column_stack([wrong, ~wrong.any(1)])
    counts = (verdicts.targets & ~hits).T.astype(np.float32) @ wrong.astype(np.float32)
    counts[np.diag_indices(len(counts))] = hits.sum(0)
    return counts.astype(int)


def prediction_rows(verdicts: Verdicts, names: Sequence[str], classes: Sequence[str]) -> Iterator[list[Any]]:
    def joined(flags: np.ndarray) -> str:
        return LABEL_SEPARATOR.join(classes[index] for index in np.flatnonzero(flags).tolist())

    yield ["file", "label", "confidence", "true_label", "correct"]
    for name, scores, chosen, targets, correct in zip(names, *verdicts, verdicts.correct, strict=True):
        yield [name, joined(chosen), round(float(scores.max()), 4), joined(targets), int(correct)]


def worst_mistakes(verdicts: Verdicts, names: Sequence[str], classes: Sequence[str]) -> list[dict[str, Any]]:
    """The wrong verdicts that were given most confidently."""
    header, *rows = prediction_rows(verdicts, names, classes)
    wrong = sorted((row for row in rows if not row[-1]), key=lambda row: -row[2])
    return [dict(zip(header[:-1], row, strict=False)) for row in wrong[:WORST_MISTAKES]]
