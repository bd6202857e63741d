"""Figures about decisions, shared by training's report and `evaluate`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from audiograph.inference.decision import LABEL_SEPARATOR, DecisionRule

CALIBRATION_BINS = 15
WORST_MISTAKES = 25


class Decisions(NamedTuple):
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

    @property
    def balanced_accuracy(self) -> float:
        """The mean over classes of their clips' accuracy, which naming every class cannot raise as it would recall.

        Clips with no label count as one more class.
        """
        members = np.column_stack([self.targets, ~self.targets.any(1)])
        members = members[:, members.any(0)]
        return float(((members & self.correct[:, None]).sum(0) / members.sum(0)).mean())


def decide(rule: DecisionRule, scores: np.ndarray, targets: np.ndarray) -> Decisions:
    chosen = np.stack([rule.chosen(row) for row in scores])
    chosen[~chosen.any(1)] = ~rule.is_event  # hearing nothing is the right answer for the background class
    return Decisions(scores, chosen, targets)


def over_folds(accuracies: Sequence[float]) -> dict[str, Any]:
    spread = float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None
    return {"accuracy": float(np.mean(accuracies)), "accuracy_sd": spread}


def pooled(parts: Sequence[Decisions]) -> Decisions:
    return Decisions(*map(np.concatenate, zip(*parts, strict=True)))


def calibration_error(decisions: Decisions) -> float:
    """Expected gap between the top class's confidence and its accuracy, over equal-width bins."""
    confidence = decisions.scores.max(1)
    right = np.take_along_axis(decisions.targets, decisions.scores.argmax(1)[:, None], 1)[:, 0]
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def summary(decisions: Decisions, classes: Sequence[str]) -> dict[str, Any]:
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    figures = precision_recall_fscore_support(decisions.targets, decisions.chosen, zero_division=0)
    per_class = {
        name: {"precision": float(precision), "recall": float(recall), "f1": float(f1), "clips": int(clips)}
        for name, precision, recall, f1, clips in zip(classes, *figures, strict=True)
    }
    present = np.flatnonzero(decisions.targets.any(0))
    average_precision = [average_precision_score(decisions.targets[:, c], decisions.scores[:, c]) for c in present]
    return {
        "accuracy": decisions.accuracy,
        "balanced_accuracy": decisions.balanced_accuracy,
        "mean_average_precision": float(np.mean(average_precision)),
        "clips": len(decisions.targets),
        "classes": per_class,
    }


def confusion(decisions: Decisions) -> np.ndarray:
    """Counts (C, C + 1) of true class against predicted class; the last column is "nothing heard"."""
    hits = decisions.targets & decisions.chosen
    wrong = decisions.chosen & ~decisions.targets
    wrong = np.column_stack([wrong, ~wrong.any(1)])
    counts = (decisions.targets & ~hits).T.astype(np.float32) @ wrong.astype(np.float32)
    counts[np.diag_indices(len(counts))] = hits.sum(0)
    return counts.astype(int)


def prediction_rows(decisions: Decisions, names: Sequence[str], classes: Sequence[str]) -> Iterator[list[Any]]:
    def joined(flags: np.ndarray) -> str:
        return LABEL_SEPARATOR.join(classes[index] for index in np.flatnonzero(flags).tolist())

    yield ["file", "label", "confidence", "true_label", "correct"]
    for name, scores, chosen, targets, correct in zip(names, *decisions, decisions.correct, strict=True):
        yield [name, joined(chosen), round(float(scores.max()), 4), joined(targets), int(correct)]


def worst_mistakes(decisions: Decisions, names: Sequence[str], classes: Sequence[str]) -> list[dict[str, Any]]:
    """The wrong decisions that were made most confidently."""
    header, *rows = prediction_rows(decisions, names, classes)
    wrong = sorted((row for row in rows if not row[-1]), key=lambda row: -row[2])
    return [dict(zip(header[:-1], row, strict=False)) for row in wrong[:WORST_MISTAKES]]
