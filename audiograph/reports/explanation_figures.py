"""The pictures of `explain`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from audiograph.inference.decision import NOTHING
from audiograph.inference.explanation import Course, Explanation
from audiograph.inference.groups import Group, Grouping
from audiograph.reports.figures import PALETTE, png, styled

INK, EVENT_FILL = "#24292f", "#d3dce6"
LONGEST_NAME = 24
COURSE_INCHES = 0.55
SMALLEST_SCALE = 0.05  # of the bars, so that changes too small to matter look small
LETTERED_SHARE = 0.025  # of the window: a shorter stretch has no room for its group's letter


def group_colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def group_name(index: int) -> str:
    return chr(ord("A") + index % 26) + str(index // 26 or "")


def group_label(group: Group) -> str:
    return f"{group.label} ({group.confidence:.0%})" if group.label else NOTHING


def headline(explanation: Explanation) -> str:
    prediction = explanation.prediction
    return f"{prediction.label} ({prediction.confidence:.0%})" if prediction.label else "nothing heard"


def draw_edges(axes: Axes, explanation: Explanation) -> None:
    centres = explanation.spans.mean(1)
    faintness = min(1, 100 / max(1, np.count_nonzero(explanation.similarity) / 2)) ** 0.5
    for adjacency, colour, half in ((explanation.similarity, "#57606a", 0), (explanation.temporal, "#000000", 180)):
        for first, second in np.argwhere(np.triu(adjacency) > 0.01):
            span = abs(centres[second] - centres[first]) / explanation.audio.window
            height = 2 * span**0.6 if half == 0 else 0.12 + 0.3 * span
            style: dict[str, Any] = {"color": colour, "linewidth": 0.9}
            style["alpha"] = min(1, float(adjacency[first, second])) * (1 if half else 0.7 * faintness)
            centre = ((centres[first] + centres[second]) / 2, 0)
            axes.add_patch(
                Arc(centre, centres[second] - centres[first], height, theta1=half, theta2=half + 180, **style)
            )
    colours = np.full(len(centres), "#57606a")
    for index, group in enumerate(explanation.levels[0].groups if explanation.levels else []):
        colours[group.nodes] = group_colour(index)
    axes.scatter(centres, np.zeros(len(centres)), min(45, 1500 / len(centres)), colours.tolist(), zorder=3)
    axes.set_ylim(-0.25, 1.02)
    axes.set_yticks([-0.12, 0.5], ["Time\nedges", "Similarity\nedges"])
    plain(axes)


def draw_spectrogram(axes: Axes, explanation: Explanation) -> None:
    audio, start = explanation.audio, explanation.window.start
    extent = (start, start + audio.window, 0, audio.mels)
    limit = audio.range_db / 40
    axes.imshow(
        explanation.spectrogram.T, "magma", aspect="auto", origin="lower", extent=extent, vmin=-limit, vmax=limit
    )
    hertz = explanation.band_hz
    marks = [mark for mark in (500, 1000, 2000, 4000, 8000, 16000, 32000) if hertz[0] <= mark <= hertz[-1]]
    axes.set_yticks(np.interp(marks, hertz, np.arange(audio.mels) + 0.5), [f"{mark / 1000:g} kHz" for mark in marks])


def draw_course(axes: Axes, explanation: Explanation, course: Course) -> None:
    for event in explanation.events:
        if event.label == course.label:
            axes.axvspan(event.start, event.end, ymax=1 / 1.45, color=EVENT_FILL, linewidth=0)
    axes.stairs(course.scores, course.times, color=INK, linewidth=1.2, baseline=None, clip_on=False)
    axes.axhline(course.threshold, color="#57606a", linewidth=0.7, linestyle="--")
    axes.text(0, 0.75, course.label[: 2 * LONGEST_NAME], transform=axes.transAxes, weight="bold", in_layout=False)
    axes.set_ylim(0, 1.45)  # room for the name
    axes.set_yticks([course.threshold], [f"{course.threshold:.0%}"])
    plain(axes)
    axes.spines.bottom.set(visible=True, color="#d0d7de", zorder=0)


def draw_groups(axes: Axes, explanation: Explanation, number: int) -> None:
    for index, group in enumerate(explanation.levels[number].groups):
        for start, end in group.stretches:
            axes.axvspan(start, end, facecolor=group_colour(index), edgecolor="white", linewidth=0.5)
            if end - start > LETTERED_SHARE * explanation.audio.window:
                axes.text(
                    (start + end) / 2, 0.45, group_name(index), color="white", ha="center", va="center", weight="bold"
                )
    axes.set_yticks([0.5], [f"Level {number + 1}" if len(explanation.levels) > 1 else "Groups"])
    plain(axes)


def plain(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def row_inches(explanation: Explanation) -> list[float]:
    """Edges, spectrogram, each level's groups, each class."""
    return [1.25, 1.6] + [0.28] * len(explanation.levels) + [COURSE_INCHES] * len(explanation.courses)


def timeline_inches(explanation: Explanation) -> float:
    return 0.5 + sum(height + 0.06 for height in row_inches(explanation))


def draw_timeline(figure: Any, explanation: Explanation) -> None:
    levels, heights = len(explanation.levels), row_inches(explanation)
    rows = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    draw_edges(rows[0], explanation)
    draw_spectrogram(rows[1], explanation)
    for number in range(levels):
        draw_groups(rows[2 + number], explanation, number)
    for axes, course in zip(rows[2 + levels :], explanation.courses, strict=True):
        draw_course(axes, explanation, course)
    rows[-1].set(xlabel="Seconds", xlim=explanation.window.start + np.array([0, explanation.audio.window]))
    rows[-1].ticklabel_format(axis="x", useOffset=False)


def draw_pooled_graph(axes: Axes, level: Grouping) -> None:
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(level.groups)) / len(level.groups)
    places = np.column_stack([np.cos(angles), np.sin(angles)]) * (len(angles) > 1)
    between = np.triu(level.adjacency, 1)
    for pair in np.argwhere(between > 0.01):
        axes.plot(*places[pair].T, color="#8c959f", linewidth=0.5 + 4 * between[tuple(pair)] / between.max(), zorder=1)
    sizes = np.array([len(group.nodes) for group in level.groups])
    colours = [group_colour(index) for index in range(len(sizes))]
    axes.scatter(places[:, 0], places[:, 1], 130 + 1100 * sizes / sizes.sum(), colours, zorder=2)
    for index, (x, y) in enumerate(places):
        axes.text(x, y, group_name(index), color="white", ha="center", va="center_baseline", weight="bold")
    axes.set(xlim=(-1.55, 1.55), ylim=(-1.55, 1.55), aspect="equal")
    axes.axis("off")


def draw_bars(axes: Axes, names: list[str], values: list[float], colours: Any, form: str) -> None:
    """Negative values point left of a zero line."""
    points = 100 * np.array(values)
    bars = axes.barh(range(len(names)), points, color=colours, tick_label=names)
    axes.bar_label(bars, fmt=form, padding=2)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.invert_yaxis()
    low, high = points.min(initial=0), points.max(initial=SMALLEST_SCALE * 100)
    room = 0.3 * (high - low)  # for the figures at the bars' ends
    axes.set_xlim(low - room * (1.3 if low < 0 else 0.03), high + room)
    axes.set_xticks([])
    plain(axes)


@styled()
def timeline_figure(explanation: Explanation, inches: float) -> bytes:
    figure = Figure((inches, timeline_inches(explanation)))
    draw_timeline(figure, explanation)
    return png(figure, dpi=200)


@styled()
def pooled_figure(level: Grouping) -> bytes:
    figure = Figure((2.4, 2.4))
    draw_pooled_graph(figure.subplots(), level)
    return png(figure, dpi=200)


@styled()
def poster_figure(explanation: Explanation) -> bytes:
    """Everything in one picture."""
    rows = max(1, len(explanation.levels))
    lines = max([len(level.groups) for level in explanation.levels], default=0)
    heights = timeline_inches(explanation), rows * max(1.9, 0.4 + 0.19 * lines)
    figure = Figure((9, 0.3 + sum(heights)))
    figure.suptitle(f"{explanation.name}: {headline(explanation)}", weight="bold", fontsize=12)
    halves = figure.add_gridspec(2, height_ratios=heights)
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    draw_timeline(above, explanation)
    grid = below.subplots(rows, 3, squeeze=False)
    top = explanation.prediction.top
    draw_bars(grid[0, 2], [name[:LONGEST_NAME] for name, _ in top], [score for _, score in top], "#57606a", "{:.0f}%")
    grid[0, 2].set_title("Top classes")
    grid[0, 2].set_visible(bool(top))
    for (left, middle, _), level in zip(grid, explanation.levels, strict=False):
        draw_pooled_graph(left, level)
        left.set_title("Pooled graph")
        indices = range(len(level.groups))
        names = [
            f"{group.label[:LONGEST_NAME] or NOTHING}  {group_name(index)}" for index, group in enumerate(level.groups)
        ]
        drops = [group.drop or 0 for group in level.groups]
        draw_bars(middle, names, drops, list(map(group_colour, indices)), "{:z.1f}")
        middle.set_title("Points lost when a group is silenced")
    for unused in (*grid[1:, 2], *grid[len(explanation.levels) :, :2].flat):
        unused.axis("off")
    return png(figure)
