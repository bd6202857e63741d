"""Paired differences between arms, with 95% intervals."""

from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

METHOD = (
    "Arms are compared clip by clip, on the same folds and seeds. Seeds share their clips, so they are averaged "
    "first and never counted as samples. Each 95% interval is the wider of two t intervals: one over source "
    "recordings (a cluster-robust standard error) and, with three folds or more, one over the folds' means, "
    "which also carries the luck of each training run. Intervals are not adjusted for multiple comparisons."
)


class Effect(NamedTuple):
    difference: float
    low: float
    high: float

    @property
    def detectable(self) -> bool:
        return self.low > 0 or self.high < 0


def paired_effect(differences: np.ndarray, folds: np.ndarray, recordings: np.ndarray) -> Effect:
    """`differences` is (seeds, test items); the other two give each item's fold and source recording."""
    per_item = differences.mean(0)
    _, fold_of, fold_sizes = np.unique(folds, return_inverse=True, return_counts=True)
    fold_means = np.bincount(fold_of, per_item) / fold_sizes
    mean = float(fold_means.mean())

    weights = 1 / (len(fold_sizes) * fold_sizes[fold_of])
    residuals = np.bincount(np.unique(recordings, return_inverse=True)[1], weights * (per_item - mean))
    count = len(residuals)
    # Even with no disagreement seen, the rule of three allows for some.
    widths = [min(1, 3 / count)]
    if count > 1:
        widths.append(student.ppf(0.975, count - 1) * np.sqrt(count / (count - 1) * np.square(residuals).sum()))
    if len(fold_means) >= 3:
        widths.append(fold_effect(fold_means).high - mean)
    return Effect(mean, mean - float(max(widths)), mean + float(max(widths)))


def fold_effect(differences: np.ndarray) -> Effect:
    """From one paired difference per fold. A single fold says nothing of the spread."""
    mean, count = float(differences.mean()), len(differences)
    width = float(student.ppf(0.975, count - 1) * differences.std(ddof=1) / np.sqrt(count)) if count > 1 else 1
    return Effect(mean, mean - width, mean + width)


def in_words(effect: Effect) -> str:
    difference, low, high = (100 * value for value in effect)
    figures = f"{difference:+.1f}, 95% interval {low:+.1f} to {high:+.1f}"
    if effect.detectable:
        return f"a {'gain' if difference > 0 else 'loss'} of {abs(difference):.1f} points ({figures})"
    return f"no detectable effect, within ±{max(-low, high):.1f} points ({figures})"
