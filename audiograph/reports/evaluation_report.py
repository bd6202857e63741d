"""What `evaluate` writes or prints."""

import json
from pathlib import Path

from audiograph.reports.scorecard import draw_scorecard
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_json
from audiograph.runtime.spreadsheet import write_csv
from audiograph.training.evaluation import Evaluation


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
