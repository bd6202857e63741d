"""Score a checkpoint on labelled recordings: clip by clip and, where the labels have times, event by event."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.data import DataSettings
from audiograph.config.fields import AnyCase, Channel, Commas, Location, Positive, Share
from audiograph.config.running import Placement
from audiograph.datasets.clips import Listing
from audiograph.inference.decision import DecodeOptions, by_class
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, check_writable, write_json
from audiograph.runtime.text import write_csv

OUTPUTS = ("metrics.json", "report.html")
CLIP_OUTPUTS = ("predictions.csv", "confusion.csv", "confusion.png")


class LabelledData(DataSettings):
    root: Location
    """Class folders, a manifest, annotated recordings or the ESC-50 folder."""
    background: str = ""
    """Label that means no event (default: the model's own, usually background)."""
    splits: ClassVar[int] = 5  # type: ignore[misc]  # no key here, as no folds are made


class EvaluateOptions(Placement, UsesCheckpoint):
    example = "audiograph evaluate data.root=my_sounds checkpoint=runs/mine/final/model.safetensors out=check"

    data: LabelledData
    mode: Annotated[Literal["clips", "events"], AnyCase] | None = None
    """Score only clips or only events (default: clips, and events if the labels have times)."""
    folds: Annotated[tuple[int, ...], Commas, Field(min_length=1)] | None = None
    """Score only these folds of a manifest that names folds."""
    classes: Annotated[tuple[str, ...], Commas, Field(min_length=1)] | None = None
    """Score only these classes (default: those that the labels name)."""
    threshold: Annotated[Mapping[str, Share], BeforeValidator(by_class)] | None = None
    """As in predict: 0.6 or dog:0.8,siren:0.4,0.6 (default: the model's own)."""
    hop: Annotated[float, Field(ge=0.001)] | None = None
    """Seconds between windows (default: as in predict)."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    collar: Positive = 0.5
    """events: seconds by which a right detection's onset may be off."""
    out: Location | None = None
    """Folder for the report (default: metrics on standard output)."""


def run(options: EvaluateOptions) -> int:
    from audiograph.datasets.listing import list_clips
    from audiograph.datasets.seen import seen_clips
    from audiograph.evaluation.clips import evaluate
    from audiograph.evaluation.recordings import EventEvaluation
    from audiograph.evaluation.selection import annotated_classes, only_classes, select
    from audiograph.inference.decision import DecisionRule
    from audiograph.inference.exports import is_export
    from audiograph.inference.predictor import Predictor
    from audiograph.reports.headlines import headlines

    if out := options.out:
        if (out / "run.json").exists() or out.is_file():
            raise InputError(f"out={out} is a training run or a file; evaluate needs a folder of its own")
        check_writable(out)
    predictor = Predictor(options.checkpoint, options.device, workers=options.workers)
    decode = DecodeOptions(
        classes=options.classes, threshold=options.threshold, hop=options.hop, channel=options.channel
    )
    predictor.check(decode)
    background = options.data.background or predictor.spec.background
    data = options.data.model_copy(update={"background": background})
    listing = list_clips(data)
    if out:
        for name in OUTPUTS + CLIP_OUTPUTS * (options.mode != "events"):
            check_free(out / name, options.overwrite, inputs_of(data, listing, predictor.path))

    listing = only_classes(listing, options.classes, background)
    clips, recordings = select(listing, predictor.classes, options.mode, options.folds, background)
    figures: dict[str, Any] = {"skipped": []}
    seen = 0 if is_export(predictor.path) else int(seen_clips(predictor.path, clips).sum())
    if seen:
        say(f"the model was trained on {seen} of these {len(clips)} clips, so the figures flatter it")
    if recordings:
        scored = annotated_classes(listing, DecisionRule(predictor.spec, decode))
        detection, skipped = EventEvaluation(predictor, decode, scored, options.collar).run(recordings)
        figures = {"detection": detection, "skipped": skipped}
    confusion = predictions = None
    if clips:
        by_clip, confusion, predictions = evaluate(predictor, clips, decode)
        figures |= by_clip | {"skipped": figures["skipped"] + by_clip["skipped"]}

    figures["trained_on"] = seen
    if out is None:
        print(json.dumps(figures, indent=1), flush=True)
    else:
        from audiograph.reports.scorecard import draw_scorecard

        draw_scorecard(out, "Evaluation", figures, confusion, {})
        if predictions:
            write_csv(out / "predictions.csv", predictions)
        write_json(out / "metrics.json", figures)
    say("\n".join(headlines(figures)) + (f"\nreport: {out / 'report.html'}" if out else ""))
    return 1 if figures["skipped"] else 0


def inputs_of(data: DataSettings, listing: Listing, checkpoint: Path) -> Iterator[Path]:
    """Lazy, as the tables need looking for only when an output exists."""
    from audiograph.datasets.contents import Contents

    assert data.root is not None
    yield from (checkpoint, data.root)
    yield from (each.path for each in listing.recordings)
    yield from (clip.source.audio for clip in listing.clips if isinstance(clip.source.audio, Path))
    tables = Contents(data.root.absolute(), data).tables
    yield from tables["manifest"] + tables["annotation"]


if __name__ == "__main__":
    raise SystemExit(execute(run))
