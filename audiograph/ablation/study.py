"""Running a study: train every arm on paired folds and seeds, probe the models, and compare them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from audiograph.ablation.comparison import PROBES, StudyResult, clips_of_test_fold, compare, probe_verdict
from audiograph.ablation.grid import Study, arms_of
from audiograph.ablation.probes import example, probe
from audiograph.config.recipe import LossSettings, Recipe
from audiograph.config.running import Experiment
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.listing import LAYOUTS, clips_for_model, list_clips
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.device import choose_device, torch_threads
from audiograph.models.spec import read_metadata
from audiograph.runtime.console import duration, say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, fingerprint, read_json, write_json
from audiograph.training.folds import FoldJob, estimate_seconds, resources_for, run_fold_jobs, train_fold
from audiograph.training.run_folder import FORMAT_VERSION, claimed, entries, identity, is_run
from audiograph.training.setup import inputs_digest, prepare

OURS = re.compile(r"arms|results\.json|report\.html")

Draw = Callable[[StudyResult], None]


def run_study(study: Study, base: Recipe, how: Experiment, draw: Draw) -> StudyResult:
    arms, device = arms_of(study, base), choose_device(how.device)
    if study.probe and LAYOUTS[base.data.kind].clips is None:
        raise InputError("probe=true shifts audio in time, and this recipe's data is graphs")
    prepared = {arm.name: prepare(arm.recipe, how.folds, device) for arm in arms}
    corpus = prepared[arms[0].name][0]
    folds = choose_folds(how.folds, list(corpus.splits))
    seeds = sorted(set(study.seeds or [base.seed]))
    design = {"arms": [arm.name for arm in arms], "folds": folds, "seeds": seeds}
    out = how.folder([identity(arm.recipe) for arm in arms], design, corpus.digest)
    if not how.overwrite:
        check_extends(out, design)
    jobs: dict[str, list[FoldJob]] = {arm.name: [] for arm in arms}
    for arm, seed, fold in product(arms, seeds, folds):
        (arm_corpus, spec), run = prepared[arm.name], Path("arms", arm.folder_name, f"seed{seed}")
        recipe = arm.recipe.model_copy(update={"seed": seed})
        jobs[arm.name].append(FoldJob(recipe, spec, arm_corpus, run, fold, how.device))
    runs = {job.run: (job.recipe, inputs_digest(job.recipe, job.corpus)) for part in jobs.values() for job in part}
    with claimed(out, runs, how.overwrite and any(map(is_run, out.glob("arms/*/*"))), OURS) as folder:
        jobs = {name: [replace(job, run=folder.absolute() / job.run) for job in part] for name, part in jobs.items()}
        say(f"{out}: {len(arms)} arms x {len(folds)} folds x {len(seeds)} seeds")
        train_missing(list(jobs.values()), study.probe, how)
        result = compare(study, base, arms, jobs, folder, design)
        publish(result, draw)
    return result._replace(folder=out)


def check_extends(out: Path, design: dict[str, Any]) -> None:
    """A finished study may gain arms, folds and seeds, but its results are not replaced by less."""
    if (out / "results.json").exists():
        earlier = read_json(out / "results.json").get("design", {})
        if earlier and all(set(earlier[part]) <= set(design[part]) for part in design):
            return
    elif (out / "arms").is_dir() or not entries(out, OURS):
        return
    raise InputError(f"{out} already holds other results; choose another out, or add overwrite=true")


def train_missing(jobs_by_arm: Sequence[list[FoldJob]], with_probes: bool, how: Experiment) -> None:
    total = sum(map(len, jobs_by_arm))
    resources = resources_for(how, total)
    untrained = [[job for job in jobs if not job.folder.finished] for jobs in jobs_by_arm]
    seconds = sum(estimate_seconds(jobs, resources.threads or 1) for jobs in untrained if jobs)
    say(
        f"{sum(map(len, untrained))} of {total} runs to train: about {duration(seconds / (resources.workers or 1))} "
        f"on {resources.workers} workers like this machine's" + ", then the probes" * with_probes
    )
    pending = [
        job
        for jobs in jobs_by_arm
        for job in jobs
        if not job.folder.finished or (with_probes and not (job.folder.path / PROBES).exists())
    ]
    run_fold_jobs(partial(train_and_probe, with_probes), pending, resources)


def train_and_probe(with_probes: bool, job: FoldJob) -> None:
    if not job.folder.finished:
        train_fold(job)
    if with_probes:
        with torch_threads(job.threads):
            model = load_audio_checkpoint(job.folder.model).for_inference().to(choose_device(job.device))
            write_json(job.folder.path / PROBES, probe(model, clips_of_test_fold(job), job.recipe.loss))


def probe_checkpoint(checkpoint: Path, base: Recipe, how: Experiment, draw: Draw) -> StudyResult:
    model = load_audio_checkpoint(checkpoint).for_inference().to(choose_device(how.device))
    clips = clips_for_model(list_clips(base.data), model.spec.classes, how.folds)
    out = how.folder(fingerprint(checkpoint), [clip.source for clip in clips])
    for name in ("results.json", "report.html"):
        check_free(out / name, how.overwrite or how.out is None)
    name, probes = "this checkpoint", probe(model, clips, LossSettings(**read_metadata(checkpoint)["recipe"]["loss"]))
    results = {"verdict": probe_verdict(name, probes), "featured": name, "arms": {name: {"probes": probes}}}
    result = StudyResult(out, results | {"skipped": []}, example(model, clips))
    publish(result, draw)
    return result


def publish(result: StudyResult, draw: Draw) -> None:
    draw(result)
    write_json(result.folder / "results.json", {"format_version": FORMAT_VERSION} | result.results)
