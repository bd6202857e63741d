"""A class's precision by confidence, from the decisions so far, and the threshold that they suggest."""

from typing import NamedTuple

import numpy as np

Z = 1.96  # for 95%
BANDS = 10
FEWEST_DECISIONS = 10
RIDGE, NEWTON_STEPS = 0.1, 25  # the ridge keeps a fit finite when one confidence parts right from wrong


class Precision(NamedTuple):
    right: int
    reviewed: int
    low: float
    high: float


def precision(right: np.ndarray) -> Precision:
    """With Wilson's interval."""
    hits, count = int(right.sum()), len(right)
    spread = Z * (hits * (count - hits) / (count or 1) + Z**2 / 4) ** 0.5
    low, high = ((hits + Z**2 / 2 + sign * spread) / (count + Z**2) for sign in (-1, 1))
    return Precision(hits, count, max(low, 0), min(high, 1))


def band_of(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BANDS + 1e-9).astype(int), BANDS - 1)


def suggested_threshold(confidence: np.ndarray, right: np.ndarray, target: float) -> float | None:
    """The lowest reviewed confidence from which a detection is right with the chance `target`, by logistic regression.

    Unlike a running share, the fit does not depend on which confidences were chosen for review.
    """
    if len(right) < FEWEST_DECISIONS:
        return None
    grid = np.arange(np.floor(confidence.min() * 100 + 1e-9), np.floor(confidence.max() * 100 + 1e-9) + 1) / 100
    centre, scale = logit(confidence).mean(), logit(confidence).std() + 0.01

    def features(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(values)), (logit(values) - centre) / scale])

    def chances(x: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(x @ weights / 2)) / 2

    x, weights = features(confidence), np.zeros(2)
    for _ in range(NEWTON_STEPS):
        fitted = chances(x)
        curvature = (x.T * fitted * (1 - fitted)) @ x + RIDGE * np.eye(2)
        weights += np.linalg.solve(curvature, x.T @ (right - fitted) - RIDGE * weights)
    enough = chances(features(grid)) >= target
    from_here_up = np.logical_and.accumulate(enough[::-1])[::-1]
    return float(grid[from_here_up][0]) if from_here_up.any() else None


def logit(confidence: np.ndarray) -> np.ndarray:
    clipped = confidence.clip(0.001, 0.999)
    return np.log(clipped / (1 - clipped))
