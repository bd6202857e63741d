"""What `predict` does alike for files and for a pipe: its options, its format and its closing summary."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, TextIO

from pydantic import Field

from audiograph.config.fields import AnyCase, Location
from audiograph.config.running import Output, Placement
from audiograph.inference.decision import LABEL_SEPARATOR, DecodeOptions, Prediction
from audiograph.inference.exports import export_beside
from audiograph.inference.formats import FORMATS, Writer
from audiograph.inference.predictor import Predictor
from audiograph.inference.tally import Recording, Tally
from audiograph.runtime.console import duration, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.text import printable

PIPE = Path("-")
SUMMARY_LABELS = 10


class JobOptions(Placement, Output):
    input: Location
    """A recording, a folder to search, or - for a pipe."""
    out: Location | None = None
    """Result file; for audacity and raven a folder, or one .txt file (default: standard output)."""
    format: Annotated[Literal[*FORMATS], AnyCase] | None = None  # type: ignore[valid-type]
    """Output format (default: jsonl if `out` ends so, else csv)."""
    clock: bool = False
    """Add each row's date and time, from the recorder's file name or header."""
    started: str | None = None
    """input=-: when the audio began, as now or 2024-05-01T05:30."""
    snippets: Location | None = None
    """Folder to cut each event into, by class; it makes events the default mode."""
    summary: Location | None = None
    """HTML page to write, with counts by class, hour and day."""
    batch_size: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Windows scored at once (default: 4 or 8 on a CPU, 128 on a GPU)."""
    cluster: str | None = None
    """Address of a Ray cluster to spread the files over."""


class Job:
    """A subclass defines `work`."""

    def __init__(self, predictor: Predictor, options: DecodeOptions, job: JobOptions) -> None:
        self.predictor, self.options, self.job, self.out = predictor, options, job, job.out
        self.tally = Tally(self.labels_of)
        self.models = [predictor.path, export_beside(predictor.path)]
        predictor.check(options)
        suffix = self.out.suffix.lower() if self.out else ""
        self.format_name = job.format or next((name for name in FORMATS if suffix in FORMATS[name].chosen_by), "csv")
        self.format = FORMATS[self.format_name]
        if self.format.per_recording and (options.embeddings or options.top_k > 1):
            raise InputError(f"format={self.format_name} has no place for embeddings or top_k; use csv or jsonl")
        if self.format_name == "audacity" and job.clock:
            raise InputError("format=audacity has no place for clock times; use csv, jsonl or raven")
        places = [path.resolve() for path in (job.out, job.summary, job.snippets) if path]
        if len(set(places)) < len(places):
            raise InputError("out, summary and snippets each need a name of their own")
        self.writer = self.new_writer(self.format.writer)

    def new_writer(self, kind: type[Writer]) -> Writer:
        top_k = min(self.options.top_k, int(self.predictor.decision_rule(self.options).wanted.sum()))
        band = self.predictor.audio.low_hz, self.predictor.audio.top_hz
        return kind(self.options, top_k, self.predictor.engine.embedding_size, band, self.job.clock)

    def labels_of(self, row: Prediction) -> list[str]:
        if row.label in self.predictor.classes:
            return [row.label]
        return row.label.split(LABEL_SEPARATOR) if row.label else []

    def work(self) -> int:
        raise NotImplementedError

    def run(self) -> int:
        """Write the rows, fill `tally`, and return the exit status."""
        started = time.monotonic()
        status = self.work()
        sys.stdout.flush()
        self.summarise(time.monotonic() - started)
        return status

    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        self.writer.write(stream, recording, self.tally.counted(recording, rows))

    def skip(self, name: str, error: AudioError) -> None:
        self.tally.skipped[name] = str(error)
        say(f"skipped {printable(name)}: {error}")

    def covered(self) -> str:
        """What was heard, for the summary's first line."""
        raise NotImplementedError

    def summarise(self, seconds: float) -> None:
        line = f"{self.covered()} in {duration(seconds)}, {self.tally.rows} {self.options.mode}"
        say(line + (f", written to {self.out}" if self.out else ""))
        for label, count in self.tally.counts.most_common(SUMMARY_LABELS):
            say(f"{count:8}  {printable(label)}")
        if len(self.tally.counts) > SUMMARY_LABELS:
            say(f"{'':10}and {len(self.tally.counts) - SUMMARY_LABELS} more labels")
