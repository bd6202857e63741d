"""Cross-validation, and the final model on all the data."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiograph.config.blueprint import Blueprint
from audiograph.config.options import Experiment, TrainOptions
from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus
from audiograph.datasets.folds import choose_folds
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.models.device import choose_device
from audiograph.runtime.console import say
from audiograph.runtime.files import content_hash, digest, exclusive, read_json, write_json
from audiograph.training import metrics
from audiograph.training.calibration import fit_temperature
from audiograph.training.fold_job import FoldJob, train_fold
from audiograph.training.heldout import HeldOut
from audiograph.training.loop import History
from audiograph.training.ranks import joined_ranks
from audiograph.training.run_folder import FINAL, LOCK, FoldFolder, check_owner, claim, entries, identity, replace_run
from audiograph.training.schedule import resources_for, run_fold_jobs
from audiograph.training.setup import prepare, starting_weights


class RunResult(NamedTuple):
    folder: Path
    metrics: dict[str, Any]
    confusion: np.ndarray
    histories: dict[int, History]


def default_folder(options: Experiment, *settings: Any) -> Path:
    """Named for what is in it, so that the same call resumes and another call cannot collide."""
    return Path("runs") / f"{Path(options.recipe).stem}-{digest(*settings)[:8]}"


def inputs_digest(recipe: Recipe, corpus: Corpus) -> str:
    weights = starting_weights(recipe)
    return digest(corpus.digest, weights and content_hash(weights))


def cross_validate(options: TrainOptions, draw: Callable[[RunResult], None]) -> RunResult | None:
    """Train what is missing from the run's folder. Ranks other than the leader return None."""
    recipe, device = options.to_recipe(), choose_device(options.device)
    if options.out and not options.overwrite:
        check_owner(options.out, recipe)
    with joined_ranks(device) as ranks:
        corpus, blueprint = prepare(recipe, options.folds, device)
        inputs = inputs_digest(recipe, corpus)
        run = options.out or default_folder(options, identity(recipe), inputs)
        folds = choose_folds(options.folds, list(corpus.splits))
        folds += [FINAL] * (options.folds is None if options.final is None else options.final)
        run.mkdir(parents=True, exist_ok=True)
        with exclusive(run / LOCK) if ranks.leads else nullcontext():
            # A replacement is trained aside, so that a failure costs nothing.
            aside = run / f".next-{digest(identity(recipe), inputs)}"
            folder = ranks.from_leader(aside if options.overwrite and entries(run) else run)
            if ranks.leads:
                claim(folder, recipe, inputs)
            pending = ranks.from_leader([fold for fold in folds if not FoldFolder(folder, fold).finished])
            if ranks.leads:
                size = f"{len(corpus.names)} items in {len(corpus.classes)} classes"
                say(f"{run}: {size}; {len(pending)} of {len(folds)} models to train on {device}")
            jobs = [FoldJob(blueprint, corpus, folder.absolute(), fold) for fold in pending]
            run_fold_jobs(train_fold, jobs, resources_for(options, len(folds)), announce)
            if not ranks.leads:
                return None
            result = summarise(folder, blueprint, corpus)
            draw(result)
            if folder != run:
                replace_run(run, folder)
            return result._replace(folder=run)


def announce(job: FoldJob) -> None:
    if job.fold != FINAL:
        verdicts = HeldOut.load(job.folder.held_out).verdicts(job.blueprint, job.corpus.targets)
        say(f"fold {job.fold}: {verdicts.accuracy:.1%}")


def summarise(run: Path, blueprint: Blueprint, corpus: Corpus) -> RunResult:
    """Write the metrics of every finished fold in the folder, and calibrate the final model on them."""
    folders = {fold: FoldFolder(run, fold) for fold in corpus.splits if FoldFolder(run, fold).finished}
    held = {fold: HeldOut.load(folder.held_out) for fold, folder in folders.items()}
    histories = {fold: read_json(folder.history) for fold, folder in folders.items()}
    verdicts = {fold: part.verdicts(blueprint, corpus.targets) for fold, part in held.items()}
    everything = metrics.pooled(list(verdicts.values()))
    accuracies = [part.accuracy for part in verdicts.values()]
    names = [corpus.names[item] for part in held.values() for item in part.items]
    calibration = calibrate(held, blueprint, corpus)
    figures = metrics.summary(everything, corpus.classes) | {
        "accuracy": float(np.mean(accuracies)),
        "accuracy_sd": float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None,
        "calibration": calibration,
        "folds": {
            str(fold): metrics.summary(part, corpus.classes) | training_figures(histories[fold])
            for fold, part in verdicts.items()
        },
        "mistakes": metrics.worst_mistakes(everything, names, corpus.classes),
        "skipped": corpus.skipped,
    }
    final = FoldFolder(run, FINAL)
    if final.finished and final.uncalibrated.exists():
        model = load_checkpoint(final.uncalibrated)
        model.blueprint = blueprint.model_copy(update={"temperature": calibration["temperature"]})
        save_checkpoint(model, final.model)
        final.uncalibrated.unlink()
    write_json(run / "metrics.json", figures)
    return RunResult(run, figures, metrics.confusion(everything), histories)


def training_figures(history: History) -> dict[str, float]:
    if "validation_accuracy" not in history[0]:
        return {"epoch": len(history)}
    best = max(reversed(history), key=lambda record: record["validation_accuracy"])
    return {"epoch": best["epoch"], "validation_accuracy": best["validation_accuracy"]}


def calibrate(held: dict[int, HeldOut], blueprint: Blueprint, corpus: Corpus) -> dict[str, Any]:
    """The error after scaling is measured on each fold with the temperature of the other folds."""

    def temperature(without: int | None) -> float:
        others = [part for fold, part in held.items() if fold != without]
        return fit_temperature(others, corpus.targets, blueprint.multi_label)

    def error(scale: Callable[[int], float]) -> float:
        parts = [part.verdicts(blueprint, corpus.targets, scale(fold)) for fold, part in held.items()]
        return metrics.calibration_error(metrics.pooled(parts))

    return {
        "temperature": temperature(None),
        "error_before": error(lambda fold: 1),
        "error_after": error(temperature) if len(held) > 1 else None,
    }
