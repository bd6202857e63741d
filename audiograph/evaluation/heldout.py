"""A model's logits on items that it did not train on: their decisions, by prediction's rule, and calibration."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from audiograph.evaluation.metrics import Decisions, calibration_error, decide, pooled
from audiograph.inference.decision import DecisionRule, ScoredWindow
from audiograph.models.checkpoint import save_tensors
from audiograph.models.classifier import class_loss, smoothed, to_scores
from audiograph.models.spec import ModelSpec
from audiograph.models.tensor_files import read_arrays

TEMPERATURES = np.geomspace(0.25, 4, 81)


class HeldOut(NamedTuple):
    logits: np.ndarray  # (windows, C)
    owners: np.ndarray  # (windows,) ascending
    audible: np.ndarray  # (windows,)

    @property
    def items(self) -> np.ndarray:
        return np.unique(self.owners)

    def decisions(self, spec: ModelSpec, targets: np.ndarray, temperature: float = 1) -> Decisions:
        """`targets` are those of the whole corpus."""
        scores = to_scores(torch.tensor(self.logits), spec.independent, temperature).numpy()
        rule, no_embedding = DecisionRule(spec), np.zeros(0)
        merged = [
            rule.merge(ScoredWindow(0, 0, window, no_embedding) for window in windows).scores
            for windows in np.split(scores * self.audible[:, None], np.flatnonzero(np.diff(self.owners)) + 1)
        ]
        return decide(rule, np.stack(merged), targets[self.items])

    def save(self, path: Path) -> None:
        save_tensors(path, {name: torch.from_numpy(array) for name, array in self._asdict().items()})

    @classmethod
    def load(cls, path: Path) -> "HeldOut":
        return cls(**read_arrays(path))


def fit_temperature(folds: Sequence[HeldOut], targets: np.ndarray, independent: bool) -> float:
    logits, owners, audible = map(np.concatenate, zip(*folds, strict=True))
    if not audible.any():
        return 1
    # Allowing for one mistake more than was seen keeps a few easy clips from teaching certainty.
    wanted = smoothed(torch.tensor(targets[owners[audible]]).float(), 2 / (len(np.unique(owners)) + 2))
    given = torch.tensor(logits[audible])
    return float(min(TEMPERATURES, key=lambda temperature: class_loss(given / temperature, wanted, independent).item()))


def calibrate(held: Mapping[int, HeldOut], spec: ModelSpec, targets: np.ndarray) -> dict[str, Any]:
    """The error after scaling is measured on each fold with the temperature of the other folds."""
    if not held:
        return {"temperature": 1.0, "error_before": None, "error_after": None}

    def temperature(without: int | None) -> float:
        others = [part for fold, part in held.items() if fold != without]
        return fit_temperature(others, targets, spec.independent)

    def error(scale: Callable[[int], float]) -> float:
        parts = [part.decisions(spec, targets, scale(fold)) for fold, part in held.items()]
        return calibration_error(pooled(parts))

    return {
        "temperature": temperature(None),
        "error_before": error(lambda fold: 1),
        "error_after": error(temperature) if len(held) > 1 else None,
    }
