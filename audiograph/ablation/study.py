"""Running a study: train every arm on paired folds and seeds, probe the models, and compare them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from audiograph.ablation.comparison import StudyResult, clips_of_test_fold, compare, probe_verdict
from audiograph.ablation.grid import Study, arms_of
from audiograph.ablation.probes import example, probe
from audiograph.config.keys import validate
from audiograph.config.recipe import LossSettings, Recipe
from audiograph.config.running import Experiment
from audiograph.datasets.listing import LAYOUTS, clips_for_model, list_clips
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.device import choose_device, torch_threads
from audiograph.models.spec import read_metadata
from audiograph.runtime.console import duration, say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, check_writable, fingerprint, write_json
from audiograph.training.folds import (
    FoldJob,
    discard_damaged,
    estimate_seconds,
    local_device,
    resources_for,
    run_fold_jobs,
    train_fold,
)
from audiograph.training.leakage import folds_to_test, unseen_splits
from audiograph.training.run_folder import FORMAT_VERSION, changed_keys, claimed, has_fields, json_if_whole, run_files
from audiograph.training.setup import inputs_digest, prepare
from audiograph.training.start import input_files

RESULTS = ("report.html", "results.json")

Draw = Callable[[StudyResult], None]


def run_study(study: Study, base: Recipe, how: Experiment, draw: Draw) -> StudyResult:
    arms, device = arms_of(study, base), local_device(how)
    if study.probe and LAYOUTS[base.data.kind].clips is None:
        raise InputError("probe=true shifts audio in time, and this recipe's data is graphs")
    check_writable(how.folder())
    prepared = {arm.name: prepare(arm.recipe, how.folds, device, how.check_band) for arm in arms}
    corpus, recipes = prepared[arms[0].name][0], [arm.recipe for arm in arms]
    splits = unseen_splits(corpus, recipes, how.folds)  # the same for every arm, so that they stay paired
    if any(len(splits[fold].test) < len(split.test) for fold, split in corpus.splits.items() if fold in splits):
        prepared = {name: (replace(own, splits=splits), spec) for name, (own, spec) in prepared.items()}
    folds = folds_to_test(how.folds, splits, needed=True)
    seeds = sorted(set(study.seeds or [base.seed]))
    design = {"arms": [arm.name for arm in arms], "folds": folds, "seeds": seeds}
    out = how.folder([changed_keys(arm.recipe) for arm in arms], design, corpus.digest)
    check_is_study(out)
    if not how.overwrite:
        check_extends(out, design)
    jobs: dict[str, list[FoldJob]] = {arm.name: [] for arm in arms}
    for arm, seed, fold in product(arms, seeds, folds):
        (arm_corpus, spec), run = prepared[arm.name], Path("arms", arm.folder_name, f"seed{seed}")
        recipe = arm.recipe.model_copy(update={"seed": seed})
        jobs[arm.name].append(FoldJob(recipe, spec, arm_corpus, run, fold, str(device)))
    runs = {job.run: (job.recipe, inputs_digest(job.recipe, job.corpus)) for part in jobs.values() for job in part}
    with claimed(out, runs, how.overwrite, input_files(recipes), study_files) as folder:
        jobs = {name: [replace(job, run=folder.absolute() / job.run) for job in part] for name, part in jobs.items()}
        say(f"{out}: {len(arms)} arms x {len(folds)} folds x {len(seeds)} seeds")
        train_missing(list(jobs.values()), study.probe, how)
        result = compare(study, base, arms, jobs, folder, design)
        publish(result, draw)
    return result._replace(folder=out)


def study_files(out: Path) -> list[Path]:
    """The files that we wrote. The report is ours only beside our runs or our results."""
    runs = [path for run in sorted(out.glob("arms/*/seed*")) for path in run_files(run)]
    results = out / "results.json"
    ours = has_fields(results, format_version=int, verdict=list, arms=dict)
    if not ours and (not runs or json_if_whole(results) is not None):
        return runs
    return [out / name for name in RESULTS if (out / name).is_file()] + runs


def check_is_study(out: Path) -> None:
    ours = study_files(out)
    if foreign := [name for name in reversed(RESULTS) if (out / name).exists() and out / name not in ours]:
        raise InputError(f"{out} already holds other results, in {foreign[0]}; choose another out")


def check_extends(out: Path, design: dict[str, Any]) -> None:
    """A finished study may gain arms, folds and seeds, but its results are not replaced by less."""
    if results := json_if_whole(out / "results.json"):
        earlier = results.get("design", {})
        if not earlier or not all(set(earlier[part]) <= set(design[part]) for part in design):
            raise InputError(f"{out} already holds other results; choose another out, or add overwrite=true")


def train_missing(jobs_by_arm: Sequence[list[FoldJob]], with_probes: bool, how: Experiment) -> None:
    total = sum(map(len, jobs_by_arm))
    resources = resources_for(how, total)
    for job in chain.from_iterable(jobs_by_arm):
        discard_damaged(job)
    untrained = [[job for job in jobs if not job.folder.trained] for jobs in jobs_by_arm]
    seconds = sum(estimate_seconds(jobs, resources.threads or 1) for jobs in untrained if jobs)
    say(
        f"{sum(map(len, untrained))} of {total} runs to train: about {duration(seconds / (resources.workers or 1))} "
        f"on {resources.workers} workers like this machine's" + ", then the probes" * with_probes
    )
    pending = [
        job
        for jobs in jobs_by_arm
        for job in jobs
        if not job.folder.finished or (with_probes and not job.folder.probes.exists())
    ]
    run_fold_jobs(partial(train_and_probe, with_probes), pending, resources)


def train_and_probe(with_probes: bool, job: FoldJob) -> None:
    if not job.folder.finished:
        train_fold(job)
    if with_probes:
        with torch_threads(job.threads):
            model = load_audio_checkpoint(job.folder.model).for_inference().to(choose_device(job.device))
            write_json(job.folder.probes, probe(model, clips_of_test_fold(job), job.recipe.loss))


def probe_checkpoint(checkpoint: Path, base: Recipe, how: Experiment, draw: Draw) -> StudyResult:
    model = load_audio_checkpoint(checkpoint).for_inference().to(choose_device(how.device))
    clips = clips_for_model(list_clips(base.data), model.spec.classes, how.folds)
    out = how.folder(fingerprint(checkpoint), [clip.source for clip in clips])
    check_is_study(out)
    for name in RESULTS:
        check_free(out / name, how.overwrite or how.out is None, [checkpoint])
    name, probes = "this checkpoint", probe(model, clips, stored_loss(checkpoint))
    results = {"verdict": probe_verdict(name, probes), "featured": name, "arms": {name: {"probes": probes}}}
    result = StudyResult(out, results | {"skipped": []}, example(model, clips))
    publish(result, draw)
    return result


def stored_loss(checkpoint: Path) -> LossSettings:
    """Keys from a newer release concern only training, so they are left out."""
    stored = read_metadata(checkpoint)["recipe"]["loss"]
    return validate(LossSettings, {key: value for key, value in stored.items() if key in LossSettings.model_fields})


def publish(result: StudyResult, draw: Draw) -> None:
    draw(result)
    write_json(result.folder / "results.json", {"format_version": FORMAT_VERSION} | result.results)
