"""Classify a recording, or every recording under a folder."""

import sys
from typing import Annotated, Literal

from pydantic import Field

from audiograph.cli.command import execute
from audiograph.cli.options import Compute, UsesCheckpoint
from audiograph.config.fields import AnyCase, Location
from audiograph.inference.decision import DecodeOptions
from audiograph.inference.formats import FORMATS


class PredictOptions(Compute, DecodeOptions, UsesCheckpoint):
    example = "audiograph predict input=recordings mode=events out=events.csv"

    input: Location
    """A recording, or a folder to search."""
    out: Location | None = None
    """Result file; a folder for audacity and raven (default: standard output)."""
    format: Annotated[Literal[*FORMATS], AnyCase] | None = None  # type: ignore[valid-type]
    """Output format (default: jsonl if `out` ends so, else csv)."""
    batch_size: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Windows scored at once (default: 4 or 8 on a CPU, 128 on a GPU)."""
    cluster: str | None = None
    """Address of a Ray cluster to spread the files over."""


def run(options: PredictOptions) -> int:
    from audiograph.inference.folder_job import FolderJob
    from audiograph.inference.predictor import Predictor

    predictor = Predictor(options.checkpoint, options.device)
    files = options.input, options.out, options.format, options.overwrite
    compute = options.device, options.batch_size, options.workers, options.cluster
    return FolderJob(*files, predictor, options.part(DecodeOptions), *compute).run()


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
