"""The report of `ablate`: verdict, table, curves against shift size, and one clip before and after."""

from typing import Any

from matplotlib.figure import Figure

from audiograph.ablation.comparison import StudyResult
from audiograph.ablation.probes import CONDITIONS, MAX_CLIPS, Example, Probes
from audiograph.reports.figures import png, styled
from audiograph.reports.pages import percent, render
from audiograph.runtime.files import write_text

PANELS = {
    "accuracy": "Accuracy",
    "flips": "Share of predictions flipped",
    "edges_changed": "Edges changed, once the shift is undone",
    "link_loss": "Link loss",
    "agreement": "Agreement of SSᵀ, once the shift is undone",
    "entropy": "Assignment entropy",
}


@styled()
def shift_figure(probes: Probes) -> bytes:
    panels = [key for key in PANELS if key in probes[0]]
    figure = Figure((10.5, 0.9 + 0.9 * len(panels)))
    grid = figure.subplots(len(panels) // 3, 3, squeeze=False).flatten()
    for axes, key in zip(grid, panels, strict=True):
        for marker, (condition, title) in zip("..osD^vPX", CONDITIONS.items(), strict=True):
            if rows := [row for row in probes if row["condition"] == condition and row["shift_nodes"]]:
                points = [row["shift_seconds"] for row in rows], [row[key] for row in rows]
                axes.plot(*points, marker=marker, markerfacecolor="none", linewidth=1.2, label=title)
        axes.axhline(probes[0][key], color="black", linewidth=0.7, linestyle=":", label="No shift")
        if key == "link_loss":
            axes.axhline(probes[0]["link_loss_uniform"], color="grey", linestyle="--", label="Uniform assignments")
        axes.set(title=PANELS[key], xlabel="Shift (s)")
    figure.legend(*grid[min(3, len(grid) - 1)].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return png(figure)


@styled()
def example_figure(example: Example) -> bytes:
    figure = Figure((7, 5))
    grid = figure.subplots(2, 2, height_ratios=(3, 1), sharex=True)
    for column, moment in enumerate(("before", "after")):
        grid[0, column].imshow(example.adjacency[column], cmap="Greys", vmin=0, vmax=1, aspect="auto")
        grid[0, column].set(title=f"Adjacency {moment} the shift", ylabel="Node")
        grid[1, column].imshow(example.assignment[column].T, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        grid[1, column].set(title=f"Assignments {moment}", xlabel="Node, in time order", ylabel="Cluster")
    return png(figure)


def accuracy_table(results: dict[str, Any]) -> list[list[str]]:
    if "design" not in results:
        return []

    def paired(effect: dict[str, float] | None) -> str:
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in effect.values())) if effect else "reference"

    rows = [["Arm", "Accuracy", "SD over folds", "Points against the reference (95% interval)"]]
    for name, arm in results["arms"].items():
        rows.append([name, percent(arm["accuracy"]), percent(arm["accuracy_sd"]), paired(arm["against_reference"])])
        if moments := arm.get("moments"):
            rows[-1] += [percent(moments["average_precision"]), paired(moments["against_reference"])]
    rows[0] += ["Moment precision on mixed scenes", "Points against the reference"] * (len(rows[1]) > len(rows[0]))
    return rows


def draw_study(result: StudyResult) -> None:
    probes = result.results["arms"][result.results["featured"]].get("probes")
    page = render(
        "study.html",
        title="Does link prediction survive a time shift?" if probes else "Comparison of methods",
        results=result.results,
        table=accuracy_table(result.results),
        conditions=CONDITIONS,
        max_clips=MAX_CLIPS,
        curves=probes and shift_figure(probes),
        example=result.example,
        example_image=result.example and example_figure(result.example),
    )
    write_text(result.folder / "report.html", page)


def study_text(result: StudyResult) -> str:
    """The verdict and a Markdown table."""
    lines = list(result.results["verdict"])
    if table := accuracy_table(result.results):
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines += ["", *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table)]
    return "\n".join(lines)
