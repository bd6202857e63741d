"""The report of `train` and of `evaluate`: figures per class, confusions, mistakes, learning curves."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from audiograph.reports.pages import png, render, styled, write_bytes
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_json, write_text
from audiograph.runtime.spreadsheet import write_csv
from audiograph.training.evaluation import Evaluation
from audiograph.training.loop import History
from audiograph.training.run_folder import FINAL, FoldFolder
from audiograph.training.summary import RunResult

NOTHING = "(nothing)"
MAX_LABELLED_CLASSES = 100
CURVES = {
    "class": "Class loss (training)",
    "link": "Link loss",
    "entropy": "Assignment entropy",
    "validation_accuracy": "Validation accuracy",
    "test_accuracy": "Test accuracy (never used to choose)",
}


@styled()
def confusion_figure(counts: np.ndarray, classes: Sequence[str]) -> bytes:
    side = min(12, 3.5 + 0.13 * len(classes))
    figure = Figure((side + 0.8, side))
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), shrink=0.6, label="Share of the true class")
    if len(classes) <= MAX_LABELLED_CLASSES:
        names = [name[:24] for name in classes]
        axes.set_xticks(range(len(names) + 1), [*names, NOTHING], rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
    if len(classes) <= 15:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    axes.set(xlabel="Predicted", ylabel="True")
    return png(figure)


@styled()
def curves_figure(histories: Mapping[int, History]) -> bytes:
    shown = [key for key in CURVES if any(key in record for history in histories.values() for record in history)]
    figure = Figure((3.4 * len(shown) + 1, 3))
    for axes, key in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        for fold, history in histories.items():
            points = np.array([(record["epoch"], record[key]) for record in history if key in record])
            axes.plot(*points.T, marker="." if len(points) < 12 else None, linewidth=1, label=f"fold {fold}")
        axes.set(title=CURVES[key], xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return png(figure)


def draw_scorecard(
    folder: Path, title: str, figures: dict[str, Any], counts: np.ndarray, histories: Mapping[int, History]
) -> None:
    classes = list(figures["classes"])
    rows = [[name, *row] for name, row in zip(classes, counts.tolist(), strict=True)]
    write_csv(folder / "confusion.csv", [["true", *classes, NOTHING], *rows])
    images = {"confusion": confusion_figure(counts, classes)}
    if histories:
        images["curves"] = curves_figure(histories)
    for name, image in images.items():
        write_bytes(folder / f"{name}.png", image)
    write_text(folder / "report.html", render("scorecard.html", title=title, figures=figures, images=images))


def draw_run(result: RunResult) -> None:
    draw_scorecard(result.folder, "Cross-validation", result.metrics, result.confusion, result.histories)


def announce_run(result: RunResult, to_stdout: bool) -> int:
    """Say how the run ended, and return the exit status."""
    figures, final = result.metrics, FoldFolder(result.folder, FINAL).model
    say(f"accuracy {figures['accuracy']:.1%} over folds {', '.join(figures['folds'])}")
    say(f"report: {result.folder / 'report.html'}" + (f"\nmodel: {final}" if final.exists() else ""))
    if to_stdout:
        folds = {fold: {"accuracy": part["accuracy"]} for fold, part in figures["folds"].items()}
        print(json.dumps({"accuracy": figures["accuracy"], "folds": folds, "out": str(result.folder)}))
    return 1 if figures["skipped"] else 0


def check_evaluation_free(out: Path | None, overwrite: bool) -> None:
    if out is None:
        return
    if (out / "run.json").exists() or out.is_file():
        raise InputError(f"out={out} is a training run or a file; evaluate needs a folder of its own")
    for name in ("metrics.json", "predictions.csv", "confusion.csv", "confusion.png", "report.html"):
        check_free(out / name, overwrite)


def publish_evaluation(evaluation: Evaluation, out: Path | None) -> int:
    """Write or print the evaluation, and return the exit status."""
    figures = evaluation.metrics
    say(f"accuracy {figures['accuracy']:.1%} on {figures['clips']} clips")
    if out is None:
        print(json.dumps(figures, indent=1))
    else:
        draw_scorecard(out, "Evaluation", figures, evaluation.confusion, {})
        write_csv(out / "predictions.csv", evaluation.predictions)
        write_json(out / "metrics.json", figures)
        say(f"report: {out / 'report.html'}")
    return 1 if figures["skipped"] else 0
