"""Running a study: train every arm on paired folds and seeds, probe the models, and compare them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from audiograph.ablation.comparison import PROBES, StudyResult, clips_of_test_fold, compare
from audiograph.ablation.findings import probe_verdict
from audiograph.ablation.grid import arms_of
from audiograph.ablation.probes import example, probe
from audiograph.config.options import AblateOptions
from audiograph.datasets.folds import choose_folds
from audiograph.datasets.listing import clips_for_model, list_clips
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.device import choose_device, torch_threads
from audiograph.runtime.console import duration, say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, digest, exclusive, fingerprint, read_json, write_json
from audiograph.training.crossval import default_folder, inputs_digest
from audiograph.training.fold_job import FoldJob, estimate_seconds, train_fold
from audiograph.training.run_folder import (
    FORMAT_VERSION,
    LOCK,
    check_owner,
    claim,
    entries,
    identity,
    is_run,
    replace_run,
)
from audiograph.training.schedule import resources_for, run_fold_jobs
from audiograph.training.setup import prepare

OURS = re.compile(r"arms|results\.json|report\.html")


def run_study(options: AblateOptions, draw: Callable[[StudyResult], None]) -> StudyResult:
    if options.checkpoint:
        return probe_checkpoint(options, options.checkpoint, draw)
    arms, device = arms_of(options), choose_device(options.device)
    if options.probe and options.data.kind == "tu":
        raise InputError("probe=true shifts audio in time, and this recipe's data is graphs")
    prepared = {arm.name: prepare(arm.recipe, options.folds, device) for arm in arms}
    corpus = prepared[arms[0].name][0]
    folds = choose_folds(options.folds, list(corpus.splits))
    seeds = sorted(set(options.seeds or [options.seed]))
    design = {"arms": [arm.name for arm in arms], "folds": folds, "seeds": seeds}
    recipes = [identity(arm.recipe) for arm in arms]
    out = options.out or default_folder(options, recipes, design, corpus.digest)
    if not options.overwrite:
        check_extends(out, design)
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / LOCK):
        aside = out / f".next-{digest(recipes, corpus.digest)}"
        folder = aside if options.overwrite and any(map(is_run, out.glob("arms/*/*"))) else out
        jobs: dict[str, list[FoldJob]] = {arm.name: [] for arm in arms}
        claims = []
        for arm in arms:
            arm_corpus, blueprint = prepared[arm.name]
            for seed in seeds:
                recipe = arm.recipe.model_copy(update={"seed": seed})
                run = folder.absolute() / "arms" / arm.folder_name / f"seed{seed}"
                claims.append((run, recipe, inputs_digest(recipe, arm_corpus)))
                check_owner(*claims[-1])
                seeded = blueprint.model_copy(update={"recipe": recipe})
                jobs[arm.name] += [FoldJob(seeded, arm_corpus, run, fold, options.device) for fold in folds]
        for run_claim in claims:
            claim(*run_claim)
        say(f"{out}: {len(arms)} arms x {len(folds)} folds x {len(seeds)} seeds")
        train_missing(options, list(jobs.values()))
        result = compare(options, arms, jobs, folder, design)
        publish(result, draw)
        if folder != out:
            replace_run(out, folder, OURS)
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


def train_missing(options: AblateOptions, jobs_by_arm: Sequence[list[FoldJob]]) -> None:
    total = sum(map(len, jobs_by_arm))
    resources = resources_for(options, total)
    untrained = [[job for job in jobs if not job.folder.finished] for jobs in jobs_by_arm]
    seconds = sum(estimate_seconds(jobs, resources.threads) for jobs in untrained if jobs)
    say(
        f"{sum(map(len, untrained))} of {total} runs to train: about {duration(seconds / resources.workers)} "
        f"on {resources.workers} workers like this machine's" + ", then the probes" * options.probe
    )
    pending = [
        job
        for jobs in jobs_by_arm
        for job in jobs
        if not job.folder.finished or (options.probe and not (job.folder.path / PROBES).exists())
    ]
    run_fold_jobs(partial(train_and_probe, options.probe), pending, resources)


def train_and_probe(with_probes: bool, job: FoldJob) -> None:
    if not job.folder.finished:
        train_fold(job)
    if with_probes:
        with torch_threads(job.threads):
            model = load_audio_checkpoint(job.folder.model).for_inference().to(choose_device(job.device))
            write_json(job.folder.path / PROBES, probe(model, clips_of_test_fold(job)))


def probe_checkpoint(options: AblateOptions, checkpoint: Path, draw: Callable[[StudyResult], None]) -> StudyResult:
    model = load_audio_checkpoint(checkpoint).for_inference().to(choose_device(options.device))
    clips = clips_for_model(list_clips(options.data), model.blueprint.classes, options.folds)
    out = options.out or default_folder(options, fingerprint(checkpoint), [clip.source for clip in clips])
    for name in ("results.json", "report.html"):
        check_free(out / name, options.overwrite or options.out is None)
    name, probes = "this checkpoint", probe(model, clips)
    results = {"verdict": probe_verdict(name, probes), "featured": name, "arms": {name: {"probes": probes}}}
    result = StudyResult(out, results | {"skipped": []}, example(model, clips))
    publish(result, draw)
    return result


def publish(result: StudyResult, draw: Callable[[StudyResult], None]) -> None:
    draw(result)
    write_json(result.folder / "results.json", {"format_version": FORMAT_VERSION} | result.results)
