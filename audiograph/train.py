"""Cross-validate a recipe, then train a final model on all the data."""

import json
from typing import Any

from audiograph.cli.command import Options, execute
from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.models.size import check_size
from audiograph.runtime.console import say


class TrainOptions(Options, Experiment, Recipe):
    example = "audiograph train recipe=esc50 folds=1,2 model.pool=eigenpool out=runs/eigen"

    final: bool | None = None
    """Also train a model on all the data (default: unless `folds` is given)."""
    export: bool = True
    """Also write the final model as ONNX, with which it predicts faster and without torch."""


def run(options: TrainOptions) -> int:
    if options.data.kind != "tu":
        check_size(options)
    from audiograph.reports.scorecard import draw_scorecard
    from audiograph.training.crossval import BENCHMARKS, RunResult, cross_validate
    from audiograph.training.run_folder import FINAL, FoldFolder

    is_benchmark = options.data.kind in BENCHMARKS

    def draw(result: RunResult) -> None:
        shown = result.metrics | ({} if is_benchmark else {"accuracy": result.metrics.get("pooled_accuracy")})
        draw_scorecard(result.folder, "Cross-validation", shown, result.confusion, result.histories)

    with_final = options.folds is None if options.final is None else options.final
    result = cross_validate(options.part(Recipe), options, with_final, draw, options.export)
    if result is None:
        return 0
    figures = result.metrics
    say(headline(figures, is_benchmark))
    for title, path in (("report", result.folder / "report.html"), ("model", FoldFolder(result.folder, FINAL).model)):
        if path.exists():
            say(f"{title}: {path}")
    if options.out is None:
        line = {key: figures[key] for key in ("accuracy", "balanced_accuracy", "untested")}
        folds = {fold: {"accuracy": part["accuracy"]} for fold, part in figures["folds"].items()}
        print(json.dumps(line | {"folds": folds, "out": str(result.folder)}))
    return 1 if figures["skipped"] else 0


def headline(figures: dict[str, Any], is_benchmark: bool) -> str:
    """On a user's own data, folds and classes differ in size, and a plain mean can flatter a useless model."""
    from audiograph.datasets.contents import some

    folds = ", ".join(figures["folds"])
    if not folds:
        return "no clip could be held out for a test, so the model is untested and not calibrated; add recordings"
    if figures["untested"]:
        text = f"untested, with no held-out clip: {some(figures['untested'], 10)}; so there is no overall accuracy"
    elif is_benchmark:
        text = f"accuracy {figures['accuracy']:.1%} over folds {folds}"
    else:
        text = (
            f"balanced accuracy {figures['balanced_accuracy']:.1%} on {figures['clips']} held-out clips of folds "
            f"{folds} (one label for all gives {1 / len(figures['classes']):.1%})"
        )
    if detection := figures.get("detection"):
        text += f"\nevent F1 {detection['f1']:.1%} on {detection['scenes']} scenes mixed from held-out clips"
    return text


if __name__ == "__main__":
    raise SystemExit(execute(run))
