"""What `train` writes and says at its end."""

import json

from audiograph.reports.scorecard import draw_scorecard
from audiograph.runtime.console import say
from audiograph.training.run_folder import FINAL, FoldFolder
from audiograph.training.summary import RunResult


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
