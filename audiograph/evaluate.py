"""Score a checkpoint on labelled recordings."""

import json
from typing import Annotated

from pydantic import Field

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.data import DataSettings
from audiograph.config.fields import Commas, Location, Section
from audiograph.config.running import Placement
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_json
from audiograph.runtime.text import write_csv


class LabelledData(Section):
    root: Location
    """Class folders, a CSV manifest or the ESC-50 folder."""


class EvaluateOptions(Placement, UsesCheckpoint):
    example = "audiograph evaluate data.root=my_sounds checkpoint=runs/mine/final/model.safetensors out=check"

    data: LabelledData
    folds: Annotated[tuple[int, ...], Commas, Field(min_length=1)] | None = None
    """Score only these folds of a manifest that names folds."""
    out: Location | None = None
    """Folder for the report (default: metrics on standard output)."""


def run(options: EvaluateOptions) -> int:
    from audiograph.datasets.listing import clips_for_model, list_clips
    from audiograph.evaluation.clips import evaluate
    from audiograph.inference.predictor import Predictor
    from audiograph.reports.scorecard import draw_scorecard

    if out := options.out:
        if (out / "run.json").exists() or out.is_file():
            raise InputError(f"out={out} is a training run or a file; evaluate needs a folder of its own")
        for name in ("metrics.json", "predictions.csv", "confusion.csv", "confusion.png", "report.html"):
            check_free(out / name, options.overwrite)
    listing = list_clips(DataSettings(root=options.data.root))
    predictor = Predictor(options.checkpoint, options.device, workers=options.workers)
    clips = clips_for_model(listing, predictor.classes, options.folds)
    figures, confusion, predictions = evaluate(predictor, clips)
    say(f"accuracy {figures['accuracy']:.1%} on {figures['clips']} clips")
    if out is None:
        print(json.dumps(figures, indent=1))
    else:
        draw_scorecard(out, "Evaluation", figures, confusion, {})
        write_csv(out / "predictions.csv", predictions)
        write_json(out / "metrics.json", figures)
        say(f"report: {out / 'report.html'}")
    return 1 if figures["skipped"] else 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
