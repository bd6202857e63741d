"""Cross-validate a recipe, then train a final model on all the data."""

import json

from audiograph.cli.command import Options, execute
from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.runtime.console import say


class TrainOptions(Options, Experiment, Recipe):
    example = "audiograph train recipe=esc50 folds=1,2 model.pool=eigenpool out=runs/eigen"

    final: bool | None = None
    """Also train a model on all the data (default: unless `folds` is given)."""


def run(options: TrainOptions) -> int:
    from audiograph.reports.scorecard import draw_scorecard
    from audiograph.training.crossval import RunResult, cross_validate
    from audiograph.training.run_folder import FINAL, FoldFolder

    def draw(result: RunResult) -> None:
        draw_scorecard(result.folder, "Cross-validation", result.metrics, result.confusion, result.histories)

    with_final = options.folds is None if options.final is None else options.final
    result = cross_validate(options.part(Recipe), options, with_final, draw)
    if result is None:
        return 0
    figures, final = result.metrics, FoldFolder(result.folder, FINAL).model
    say(f"accuracy {figures['accuracy']:.1%} over folds {', '.join(figures['folds'])}")
    say(f"report: {result.folder / 'report.html'}" + (f"\nmodel: {final}" if final.exists() else ""))
    if options.out is None:
        folds = {fold: {"accuracy": part["accuracy"]} for fold, part in figures["folds"].items()}
        print(json.dumps({"accuracy": figures["accuracy"], "folds": folds, "out": str(result.folder)}))
    return 1 if figures["skipped"] else 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
