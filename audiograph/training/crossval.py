"""Cross-validation, and the final model on all the data."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.datasets.corpus import Corpus
from audiograph.evaluation import metrics
from audiograph.evaluation.heldout import HeldOut, calibrate
from audiograph.evaluation.scenes import HeldOutScenes, detection_figures
from audiograph.models.spec import ModelSpec
from audiograph.models.tensor_files import read_arrays
from audiograph.runtime.console import say
from audiograph.runtime.files import check_writable, read_json, write_json
from audiograph.training.final import calibrate_final, export_final
from audiograph.training.folds import FoldJob, discard_damaged, local_device, resources_for, run_fold_jobs, train_fold
from audiograph.training.leakage import folds_to_test, unseen_splits
from audiograph.training.loop import History
from audiograph.training.ranks import joined_ranks
from audiograph.training.run_folder import FINAL, FoldFolder, changed_keys, check_is_ours, check_owner, claimed
from audiograph.training.setup import inputs_digest, prepare
from audiograph.training.start import input_files

BENCHMARKS = ("esc50", "esc10", "tu")  # whose figure is, by custom, the mean accuracy over folds


class RunResult(NamedTuple):
    folder: Path
    metrics: dict[str, Any]
    confusion: np.ndarray | None  # None if there are no folds
    histories: dict[int, History]


def summarise(run: Path, recipe: Recipe, spec: ModelSpec, corpus: Corpus) -> RunResult:
    """Write the metrics of every finished fold in the folder, and calibrate the final model on them."""
    folders = {fold: FoldFolder(run, fold) for fold in corpus.splits if FoldFolder(run, fold).finished}
    held = {fold: HeldOut.load(folder.held_out) for fold, folder in folders.items()}
    histories = {fold: read_json(folder.history) for fold, folder in folders.items()}
    decisions = {fold: part.decisions(spec, corpus.targets) for fold, part in held.items()}
    # A kept class has no clips here, so nothing is measured or chosen for it.
    taught = [name for column, name in enumerate(corpus.classes) if corpus.targets[:, column].any()]
    figures: dict[str, Any] = {"accuracy": None, "balanced_accuracy": None, "clips": 0, "untested": taught}
    confusion = None
    if decisions:
        everything = metrics.pooled(list(decisions.values()))
        names = [corpus.names[item] for part in held.values() for item in part.items]
        figures = metrics.summary(everything, corpus.classes)
        figures |= metrics.over_folds([part.accuracy for part in decisions.values()])
        figures["pooled_accuracy"] = everything.accuracy
        figures["untested"] = [name for name in taught if not figures["classes"][name]["clips"]]
        figures["mistakes"] = metrics.worst_mistakes(everything, names, corpus.classes)
        confusion = metrics.confusion(everything)
    figures["calibration"], figures["skipped"] = calibrate(held, spec, corpus.targets), corpus.skipped
    figures["folds"] = {
        str(fold): metrics.summary(part, corpus.classes) | training_figures(histories[fold])
        for fold, part in decisions.items()
    }
    learned = {"temperature": figures["calibration"]["temperature"]}
    if spec.model.detect:
        # Calibration must not move the point at which a clip gets its label.
        learned["clip_threshold"] = float(expit(logit(spec.clip_threshold) / learned["temperature"]))
        figures["calibration"]["clip_threshold"] = learned["clip_threshold"]
        learned["event_thresholds"] = spec.event_thresholds
        scenes = {fold: HeldOutScenes(**read_arrays(folder.scenes)) for fold, folder in folders.items()}
        if scenes := {fold: part for fold, part in scenes.items() if len(part.scores)}:
            figures["detection"] = detection_figures(scenes, spec, choose=recipe.thresholds.events is None)
            chosen = figures["detection"]["thresholds"]
            chosen |= {
                name: own for name, own in zip(spec.classes, spec.event_thresholds, strict=False) if name not in taught
            }
            learned["event_thresholds"] = tuple(chosen.values())
    if (final := FoldFolder(run, FINAL)).finished:
        calibrate_final(final, learned)
    write_json(run / "metrics.json", figures)
    return RunResult(run, figures, confusion, histories)


def training_figures(history: History) -> dict[str, float]:
    if "validation_accuracy" not in history[0]:
        return {"epoch": len(history)}
    best = max(reversed(history), key=lambda record: record["validation_accuracy"])
    return {"epoch": best["epoch"], "validation_accuracy": best["validation_accuracy"]}


def cross_validate(
    recipe: Recipe, how: Experiment, final: bool, draw: Callable[[RunResult], None], export: bool = False
) -> RunResult | None:
    """Train what is missing from the run's folder. Ranks other than the leader return None."""
    device = local_device(how)
    if how.out:
        check_is_ours(how.out) if how.overwrite else check_owner(how.out, recipe)
    check_writable(how.folder())
    with joined_ranks(device) as ranks:
        corpus, spec = prepare(recipe, how.folds, device, how.check_band)
        corpus = replace(corpus, splits=unseen_splits(corpus, [recipe], how.folds))
        inputs = inputs_digest(recipe, corpus)
        run = how.folder(changed_keys(recipe), inputs)
        folds = folds_to_test(how.folds, corpus.splits, needed=not final) + [FINAL] * final
        claim = claimed(run, {Path(): (recipe, inputs)}, how.overwrite, input_files([recipe]))
        with claim if ranks.leads else nullcontext(run) as folder:
            folder = ranks.from_leader(folder)
            jobs = {fold: FoldJob(recipe, spec, corpus, folder.absolute(), fold) for fold in (*corpus.splits, FINAL)}
            for job in jobs.values() if ranks.leads else ():
                discard_damaged(job)
            pending = ranks.from_leader([fold for fold in folds if not jobs[fold].folder.finished])
            if ranks.leads:
                size = f"{len(corpus.names)} items in {len(corpus.classes)} classes"
                untrained = sum(not jobs[fold].folder.trained for fold in pending)
                say(f"{run}: {size}; {untrained} of {len(folds)} models to train on {how.cluster or device}")
            run_fold_jobs(train_fold, [jobs[fold] for fold in pending], resources_for(how, len(folds)), announce)
            if not ranks.leads:
                return None
            result = summarise(folder, recipe, spec, corpus)
            draw(result)
            if export and jobs[FINAL].folder.finished:
                export_final(jobs[FINAL].folder)
            return result._replace(folder=run)


def announce(job: FoldJob) -> None:
    if job.fold != FINAL:
        decisions = HeldOut.load(job.folder.held_out).decisions(job.spec, job.corpus.targets)
        right = f"{decisions.accuracy:.1%}" if job.recipe.data.kind in BENCHMARKS else "done"
        say(f"fold {job.fold}: {right}")
