"""Gathering a study's finished runs into its effects, and its verdict in words."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiograph.ablation.grid import Arm, Study
from audiograph.ablation.probes import CONDITIONS, Example, Probes, example, mean_probes
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Clip
from audiograph.evaluation.heldout import HeldOut
from audiograph.evaluation.metrics import over_folds
from audiograph.evaluation.scenes import HeldOutScenes, moment_precision
from audiograph.evaluation.statistics import METHOD, Effect, fold_effect, in_words, paired_effect
from audiograph.inference.decision import DecisionRule
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.runtime.files import read_json
from audiograph.training.crossval import training_figures
from audiograph.training.folds import FoldJob
from audiograph.training.run_folder import identity

PROBES = "probes.json"
EXACT = 1e-3  # logits that move less than this have moved by rounding only


class StudyResult(NamedTuple):
    folder: Path
    results: dict[str, Any]
    example: Example | None


def clips_of_test_fold(job: FoldJob) -> list[Clip]:
    return [job.corpus.clips[item] for item in job.corpus.splits[job.fold].test]


def compare(
    study: Study, base: Recipe, arms: list[Arm], jobs: dict[str, list[FoldJob]], folder: Path, design: dict[str, Any]
) -> StudyResult:
    corpus = jobs[arms[0].name][0].corpus
    tests = [corpus.splits[fold].test for fold in design["folds"]]

    def correct(job: FoldJob) -> np.ndarray:
        return HeldOut.load(job.folder.held_out).decisions(job.spec, job.corpus.targets).correct

    pairing = Pairing(
        {
            name: np.concatenate(list(map(correct, runs))).reshape(len(design["seeds"]), -1)
            for name, runs in jobs.items()
        },
        np.repeat(design["folds"], list(map(len, tests))),
        np.array(corpus.groups)[np.concatenate(tests)],
    )
    cells = len(arms) - len(study.arms)
    reference = study.reference or arms[0].name
    against = {arm.name: pairing.effect({arm.name: 1, reference: -1}) for arm in arms if arm.name != reference}
    table: dict[str, dict[str, Any]] = {
        arm.name: {"changes": arm.changes}
        | pairing.accuracy(arm.name)
        | {"against_reference": against[arm.name]._asdict() if arm.name in against else None}
        | run_figures(jobs[arm.name], study.probe)
        for arm in arms
    }
    effects = factorial_effects(study.grid, arms, pairing)
    told = effects or {f"{name}, against {reference}": effect for name, effect in against.items()}
    verdict = [f"{title}: {in_words(effect)}." for title, effect in told.items()]
    if all(arm.recipe.model.detect for arm in arms):
        moments = MomentPairing({name: moment_precisions(runs, len(design["seeds"])) for name, runs in jobs.items()})
        best = max(table, key=lambda name: moments.precisions[name].mean())
        for name, row in table.items():
            row["moments"] = moments.figures(name, design["folds"], reference, best)
        on_moments = factorial_effects(study.grid, arms, moments) or {
            f"{best}, against {name}": moments.effect({best: 1, name: -1}) for name in table if name != best
        }
        effects |= (on_moments := {f"Moment precision: {title}": effect for title, effect in on_moments.items()})
        verdict = [f"{title}: {in_words(effect)}." for title, effect in on_moments.items()] + verdict
    featured, shown = study.reference or arms[max(cells - 1, 0)].name, None
    if study.probe:
        verdict += probe_verdict(featured, table[featured]["probes"])
        shown = example(load_audio_checkpoint(jobs[featured][0].folder.model), clips_of_test_fold(jobs[featured][0]))
    results = {
        "verdict": verdict,
        "effects": {title: effect._asdict() for title, effect in effects.items()},
        "intervals": METHOD,
        "design": design,
        "reference": reference,
        "featured": featured,
        "arms": table,
        "recipe": identity(base),
        "skipped": corpus.skipped,
    }
    return StudyResult(folder, results, shown)


def run_figures(jobs: Sequence[FoldJob], with_probes: bool) -> dict[str, Any]:
    histories = [read_json(job.folder.history) for job in jobs]
    chosen = [training_figures(history) for history in histories]
    figures: dict[str, Any] = {key: float(np.mean([run[key] for run in chosen])) for key in chosen[0]}
    if with_probes:
        figures["probes"] = mean_probes([read_json(job.folder.path / PROBES) for job in jobs])
    return figures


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
        figures = over_folds([seeds.mean() for seeds in by_fold.values()])
        return figures | {"folds": {fold: seeds.tolist() for fold, seeds in by_fold.items()}}


class MomentPairing(NamedTuple):
    """Detectors' mean average precision over the moments of the same held-out scenes."""

    precisions: dict[str, np.ndarray]  # (folds,) per arm

    def effect(self, weights: Mapping[str, int]) -> Effect:
        return fold_effect(np.sum([weight * self.precisions[arm] for arm, weight in weights.items()], axis=0))

    def figures(self, arm: str, folds: Sequence[int], reference: str, best: str) -> dict[str, Any]:
        others = {"against_reference": reference, "against_best": best}
        return {
            "average_precision": float(self.precisions[arm].mean()),
            "folds": dict(zip(map(str, folds), self.precisions[arm].tolist(), strict=True)),
        } | {key: None if other == arm else self.effect({arm: 1, other: -1})._asdict() for key, other in others.items()}


def moment_precisions(jobs: Sequence[FoldJob], seeds: int) -> np.ndarray:
    values = [moment_precision(HeldOutScenes.load(job.folder.scenes), DecisionRule(job.spec)) for job in jobs]
    return np.reshape(values, (seeds, -1)).mean(0)


def factorial_effects(
    grid: Mapping[str, Sequence[Any]], arms: Sequence[Arm], pairing: Pairing | MomentPairing
) -> dict[str, Effect]:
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
