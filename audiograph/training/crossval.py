"""Cross-validation, and the final model on all the data."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.datasets.corpus import Corpus
from audiograph.datasets.folds import choose_folds
from audiograph.evaluation import metrics
from audiograph.evaluation.heldout import HeldOut, calibrate
from audiograph.evaluation.scenes import HeldOutScenes, detection_figures
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.models.device import choose_device
from audiograph.models.spec import ModelSpec
from audiograph.runtime.console import say
from audiograph.runtime.files import read_json, write_json
from audiograph.training.folds import FoldJob, resources_for, run_fold_jobs, train_fold
from audiograph.training.loop import History
from audiograph.training.ranks import joined_ranks
from audiograph.training.run_folder import FINAL, FoldFolder, check_owner, claimed, identity, is_run
from audiograph.training.setup import inputs_digest, prepare


class RunResult(NamedTuple):
    folder: Path
    metrics: dict[str, Any]
    confusion: np.ndarray
    histories: dict[int, History]


def summarise(run: Path, recipe: Recipe, spec: ModelSpec, corpus: Corpus) -> RunResult:
    """Write the metrics of every finished fold in the folder, and calibrate the final model on them."""
    folders = {fold: FoldFolder(run, fold) for fold in corpus.splits if FoldFolder(run, fold).finished}
    held = {fold: HeldOut.load(folder.held_out) for fold, folder in folders.items()}
    histories = {fold: read_json(folder.history) for fold, folder in folders.items()}
    decisions = {fold: part.decisions(spec, corpus.targets) for fold, part in held.items()}
    everything = metrics.pooled(list(decisions.values()))
    names = [corpus.names[item] for part in held.values() for item in part.items]
    calibration = calibrate(held, spec, corpus.targets)
    figures = metrics.summary(everything, corpus.classes) | metrics.over_folds([d.accuracy for d in decisions.values()])
    figures["calibration"], figures["skipped"] = calibration, corpus.skipped
    figures["mistakes"] = metrics.worst_mistakes(everything, names, corpus.classes)
    figures["folds"] = {
        str(fold): metrics.summary(part, corpus.classes) | training_figures(histories[fold])
        for fold, part in decisions.items()
    }
    learned = {"temperature": calibration["temperature"]}
    if spec.model.detect:
        scenes = {fold: HeldOutScenes.load(folder.scenes) for fold, folder in folders.items()}
        figures["detection"] = detection_figures(scenes, spec, choose=recipe.thresholds.events is None)
        learned["event_thresholds"] = tuple(figures["detection"]["thresholds"].values())
        # Calibration must not move the point at which a clip gets its label.
        learned["clip_threshold"] = float(expit(logit(spec.clip_threshold) / calibration["temperature"]))
    final = FoldFolder(run, FINAL)
    if final.finished and final.uncalibrated.exists():
        model = load_checkpoint(final.uncalibrated)
        model.spec = spec.model_copy(update=learned)
        save_checkpoint(model, recipe, final.model)
        final.uncalibrated.unlink()
    write_json(run / "metrics.json", figures)
    return RunResult(run, figures, metrics.confusion(everything), histories)


def training_figures(history: History) -> dict[str, float]:
    if "validation_accuracy" not in history[0]:
        return {"epoch": len(history)}
    best = max(reversed(history), key=lambda record: record["validation_accuracy"])
    return {"epoch": best["epoch"], "validation_accuracy": best["validation_accuracy"]}


def cross_validate(recipe: Recipe, how: Experiment, final: bool, draw: Callable[[RunResult], None]) -> RunResult | None:
    """Train what is missing from the run's folder. Ranks other than the leader return None."""
    device = choose_device(how.device)
    if how.out and not how.overwrite:
        check_owner(how.out, recipe)
    with joined_ranks(device) as ranks:
        corpus, spec = prepare(recipe, how.folds, device)
        inputs = inputs_digest(recipe, corpus)
        run = how.folder(identity(recipe), inputs)
        folds = choose_folds(how.folds, list(corpus.splits)) + [FINAL] * final
        claim = claimed(run, {Path(): (recipe, inputs)}, how.overwrite and is_run(run))
        with claim if ranks.leads else nullcontext(run) as folder:
            folder = ranks.from_leader(folder)
            pending = ranks.from_leader([fold for fold in folds if not FoldFolder(folder, fold).finished])
            if ranks.leads:
                size = f"{len(corpus.names)} items in {len(corpus.classes)} classes"
                say(f"{run}: {size}; {len(pending)} of {len(folds)} models to train on {device}")
            jobs = [FoldJob(recipe, spec, corpus, folder.absolute(), fold) for fold in pending]
            run_fold_jobs(train_fold, jobs, resources_for(how, len(folds)), announce)
            if not ranks.leads:
                return None
            result = summarise(folder, recipe, spec, corpus)
            draw(result)
            return result._replace(folder=run)


def announce(job: FoldJob) -> None:
    if job.fold != FINAL:
        decisions = HeldOut.load(job.folder.held_out).decisions(job.spec, job.corpus.targets)
        say(f"fold {job.fold}: {decisions.accuracy:.1%}")
