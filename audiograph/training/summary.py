"""What the finished folds of a run add up to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiograph.config.blueprint import Blueprint
from audiograph.datasets.corpus import Corpus
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.runtime.files import read_json, write_json
from audiograph.training import metrics
from audiograph.training.calibration import fit_temperature
from audiograph.training.heldout import HeldOut
from audiograph.training.loop import History
from audiograph.training.run_folder import FINAL, FoldFolder


class RunResult(NamedTuple):
    folder: Path
    metrics: dict[str, Any]
    confusion: np.ndarray
    histories: dict[int, History]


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
