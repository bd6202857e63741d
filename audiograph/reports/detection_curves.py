"""Detection figures against the threshold."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from audiograph.reports.figures import PALETTE, png, styled

Curves = Mapping[str, Sequence[float] | None]  # None for what cannot be measured

INCHES = (4, 2.7)  # two fit side by side on a page, and one on a phone
SHARES = {"precision": ("Precision", PALETTE[0]), "recall": ("Recall", PALETTE[1]), "f1": ("F1", "#24292f")}


@styled()
def shares_figure(thresholds: Sequence[float], curves: Curves) -> bytes:
    figure = Figure(INCHES)
    axes = figure.subplots()
    for key, (title, colour) in SHARES.items():
        if values := curves[key]:
            axes.plot(thresholds, np.array(values, float), ".-", color=colour, label=title, clip_on=False)
    axes.set(xlabel="Threshold", xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3)
    return png(figure, dpi=200)


@styled()
def false_alarm_figure(thresholds: Sequence[float], rates: Sequence[float]) -> bytes:
    figure = Figure(INCHES)
    axes = figure.subplots()
    axes.plot(thresholds, rates, ".-", color=PALETTE[4], clip_on=False)
    axes.set(xlabel="Threshold", xlim=(0, 1), ylim=(0, max(1, *rates) * 1.05))
    figure.suptitle("False alarms per hour", fontsize="medium")
    return png(figure, dpi=200)


def curve_images(curves: Curves) -> dict[str, bytes]:
    """By their description."""
    thresholds, rates = curves["threshold"] or (), curves["false_alarms_per_hour"]
    images = {"Precision, recall and F1 by threshold": shares_figure(thresholds, curves)}
    if rates and rates[0] is not None:
        images["False alarms per hour by threshold"] = false_alarm_figure(thresholds, rates)
    return images
