"""Gathering a study's finished runs into its results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiograph.ablation.findings import Pairing, effect_verdict, factorial_effects, probe_verdict
from audiograph.ablation.grid import Arm
from audiograph.ablation.probes import Example, example, mean_probes
from audiograph.ablation.statistics import METHOD
from audiograph.config.options import AblateOptions
from audiograph.datasets.corpus import Clip
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.runtime.files import read_json
from audiograph.training.fold_job import FoldJob
from audiograph.training.heldout import HeldOut
from audiograph.training.run_folder import identity
from audiograph.training.summary import training_figures

PROBES = "probes.json"


class StudyResult(NamedTuple):
    folder: Path
    results: dict[str, Any]
    example: Example | None


def clips_of_test_fold(job: FoldJob) -> list[Clip]:
    return [job.corpus.clips[item] for item in job.corpus.splits[job.fold].test]


def compare(
    options: AblateOptions, arms: list[Arm], jobs: dict[str, list[FoldJob]], folder: Path, design: dict[str, Any]
) -> StudyResult:
    corpus = jobs[arms[0].name][0].corpus
    tests = [corpus.splits[fold].test for fold in design["folds"]]

    def correct(job: FoldJob) -> np.ndarray:
        return HeldOut.load(job.folder.held_out).verdicts(job.blueprint, job.corpus.targets).correct

    pairing = Pairing(
        {
            name: np.concatenate(list(map(correct, runs))).reshape(len(design["seeds"]), -1)
            for name, runs in jobs.items()
        },
        np.repeat(design["folds"], list(map(len, tests))),
        np.array(corpus.groups)[np.concatenate(tests)],
    )
    cells = len(arms) - len(options.arms)
    reference = options.reference or arms[0].name
    against = {arm.name: pairing.effect({arm.name: 1, reference: -1}) for arm in arms if arm.name != reference}
    table: dict[str, dict[str, Any]] = {
        arm.name: {"changes": arm.changes}
        | pairing.accuracy(arm.name)
        | {"against_reference": against[arm.name]._asdict() if arm.name in against else None}
        | run_figures(jobs[arm.name], options.probe)
        for arm in arms
    }
    effects = factorial_effects(options.grid, arms, pairing)
    verdict = effect_verdict(effects or {f"{name}, against {reference}": effect for name, effect in against.items()})
    featured, shown = options.reference or arms[max(cells - 1, 0)].name, None
    if options.probe:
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
        "recipe": identity(options.to_recipe()),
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
