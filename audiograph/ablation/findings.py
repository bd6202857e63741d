"""A study's effects, and its verdict in words."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from audiograph.ablation.conditions import CONDITIONS
from audiograph.ablation.grid import Arm
from audiograph.ablation.probes import Probes
from audiograph.ablation.statistics import Effect, in_words, paired_effect

EXACT = 1e-3  # logits that move less than this have moved by rounding only


class Pairing(NamedTuple):
    """Which test items each arm got right."""

    correct: dict[str, np.ndarray]  # (seeds, items) per arm
    folds: np.ndarray  # (items,)
    recordings: np.ndarray

    def effect(self, weights: Mapping[str, int]) -> Effect:
        contrast = np.sum([weight * self.correct[arm].astype(float) for arm, weight in weights.items()], axis=0)
        return paired_effect(contrast, self.folds, self.recordings)

    def accuracy(self, arm: str) -> dict[str, Any]:
        by_fold = {str(fold): self.correct[arm][:, self.folds == fold].mean(1) for fold in np.unique(self.folds)}
        means = [seeds.mean() for seeds in by_fold.values()]
        return {
            "accuracy": float(np.mean(means)),
            "accuracy_sd": float(np.std(means, ddof=1)) if len(means) > 1 else None,
            "folds": {fold: seeds.tolist() for fold, seeds in by_fold.items()},
        }


def factorial_effects(grid: Mapping[str, Sequence[Any]], arms: Sequence[Arm], pairing: Pairing) -> dict[str, Effect]:
    """For a two-by-two grid: each key's effect at both values of the other, and their interaction."""
    if [len(values) for values in grid.values()] != [2, 2]:
        return {}
    neither, second, first, both = (arm.name for arm in arms[:4])
    (a, (a_off, a_on)), (b, (b_off, b_on)) = grid.items()
    titles = [
        *(f"{a}={a_on} against {a_off}, at {b}={value}" for value in (b_off, b_on)),
        f"Interaction of {a} and {b}",
        *(f"{b}={b_on} against {b_off}, at {a}={value}" for value in (a_off, a_on)),
    ]
    if (a, b, b_off) == ("loss.link", "augment.shift", "none") and arms[0].recipe.loss.link == 0:
        titles = [
            "Link loss, without time shift",
            "Link loss, with time shift",
            "Interaction (what the shift does to the link loss's effect)",
            "Time shift, without link loss",
            "Time shift, with link loss",
        ]
    contrasts = [
        {first: 1, neither: -1},
        {both: 1, second: -1},
        {both: 1, second: -1, first: -1, neither: 1},
        {second: 1, neither: -1},
        {both: 1, first: -1},
    ]
    return {title: pairing.effect(contrast) for title, contrast in zip(titles, contrasts, strict=True)}


def effect_verdict(effects: Mapping[str, Effect]) -> list[str]:
    return [f"{title}: {in_words(effect)}." for title, effect in effects.items()]


def probe_verdict(name: str, probes: Probes) -> list[str]:
    def worst(condition: str, figure: str) -> float:
        return max(row.get(figure, 0) for row in probes if row["condition"] == condition)

    exact = [title for key, title in CONDITIONS.items() if key != "none" and worst(key, "logit_change") < EXACT]
    sentences = [f"Shifts that change nothing but rounding for {name}: {'; '.join(exact).lower() or 'none'}."]
    sentences.append(
        f"Keeping stale edges flips up to {worst('stale_edges', 'flips'):.1%} of its predictions, "
        f"and shifting with zero fill up to {worst('zero_fill', 'flips'):.1%}."
    )
    if "link_loss" in (plain := probes[0]):
        sentences.append(
            f"Its link loss is {plain['link_loss']:.3f}, against {plain['link_loss_uniform']:.3f} for uniform "
            f"assignments, with entropy {plain['entropy']:.2f} and {plain['clusters_in_use']:.1f} clusters in use."
        )
    return sentences
