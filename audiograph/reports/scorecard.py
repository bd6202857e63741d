"""Shared by `train` and `evaluate`: event and clip figures per class, confusions, mistakes, learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from audiograph.evaluation.events import COLLAR_SECONDS
from audiograph.inference.decision import NOTHING
from audiograph.reports.detection_curves import SHARES, curve_images
from audiograph.reports.figures import png, styled
from audiograph.reports.headlines import clip_headline, event_headline, event_notes
from audiograph.reports.pages import render
from audiograph.runtime.files import write_bytes, write_text
from audiograph.runtime.text import write_csv

Histories = Mapping[int, Sequence[Mapping[str, float]]]  # a record per epoch, for each fold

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
    """Without the classes that were neither true nor predicted."""
    shown = np.flatnonzero(counts.sum(1) + counts[:, :-1].sum(0)).tolist()
    counts, classes = counts[np.ix_(shown, [*shown, -1])], [classes[index] for index in shown]
    side = min(12, 4 + 0.13 * len(classes))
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
def curves_figure(histories: Histories) -> bytes:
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
    folder: Path, title: str, figures: dict[str, Any], counts: np.ndarray | None, histories: Histories
) -> None:
    """`counts`, the confusion matrix, is None if no clip was scored."""
    images = {}
    if counts is not None:
        classes = list(figures["classes"])
        rows = [[name, *row] for name, row in zip(classes, counts.tolist(), strict=True)]
        write_csv(folder / "confusion.csv", [["true", *classes, NOTHING], *rows])
        images["confusion"] = confusion_figure(counts, classes)
    if histories:
        images["curves"] = curves_figure(histories)
    for name, image in images.items():
        write_bytes(folder / f"{name}.png", image)
    detection = figures.get("detection")
    page = render(
        "scorecard.html",
        title=title,
        figures=figures,
        images=images,
        clip_headline=clip_headline,
        **(detection_content(detection) if detection and "curves" in detection else {"detection": None}),
    )
    write_text(folder / "report.html", page)


def detection_content(detection: dict[str, Any]) -> dict[str, Any]:
    return {
        "detection": detection,
        "event_headline": event_headline,
        "notes": [] if "scenes" in detection else list(event_notes(detection)),
        "collar": detection.get("collar", COLLAR_SECONDS),
        "shares": SHARES,
        "threshold_images": curve_images(detection["curves"]),
    }
