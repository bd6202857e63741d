"""Writing predictions as CSV, JSON Lines, Audacity labels or Raven selection tables."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TextIO

from audiograph.inference.clock import clock_text
from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.inference.tally import Recording
from audiograph.runtime.files import readable
from audiograph.runtime.text import CONTROL_CODE, printable, write_rows

RAVEN_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Label", "Confidence"),
)
TIME_DIGITS, SCORE_DIGITS = 4, 4


@dataclass
class Writer:
    """What every format needs to know. A subclass defines `write`, and `header` if it has one."""

    options: DecodeOptions
    top_k: int
    embedding_size: int
    band_hz: tuple[float, float]  # what the model hears
    clock: bool = False

    def header(self, stream: TextIO) -> None:
        pass

    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        raise NotImplementedError

    def record(self, recording: Recording, row: Prediction) -> dict[str, Any]:
        record: dict[str, Any] = {"file": readable(recording.name)}
        if self.options.mode != "clips":
            record |= {"start": round(row.start, TIME_DIGITS), "end": round(row.end, TIME_DIGITS)}
        record |= {"label": row.label, "confidence": round(row.confidence, SCORE_DIGITS)}
        if self.clock:
            record["time"] = clock_text(recording.began, row.start) or None
        if self.top_k > 1:
            record["top"] = [{"label": name, "confidence": round(score, SCORE_DIGITS)} for name, score in row.top]
        if row.embedding is not None:
            record["embedding"] = row.embedding.astype(float).round(SCORE_DIGITS).tolist()
        return record


class Csv(Writer):
    def header(self, stream: TextIO) -> None:
        times = ["start", "end"] * (self.options.mode != "clips")
        ranks = [f"{name}_{rank}" for rank in range(2, self.top_k + 1) for name in ("label", "confidence")]
        embedding = [f"embedding_{index}" for index in range(self.embedding_size * self.options.embeddings)]
        write_rows(stream, [["file", *times, "label", "confidence", *["time"] * self.clock, *ranks, *embedding]])

    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        write_rows(stream, (self.cells(self.record(recording, row)) for row in rows))

    def cells(self, record: dict[str, Any]) -> list[Any]:
        runners_up = list(chain.from_iterable(entry.values() for entry in record.pop("top", [])[1:]))
        embedding = record.pop("embedding", [])
        return [*record.values(), *(runners_up or [""] * 2 * (self.top_k - 1)), *embedding]


class JsonLines(Writer):
    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        for row in rows:
            line = json.dumps(self.record(recording, row), ensure_ascii=False)
            stream.write(CONTROL_CODE.sub(lambda code: f"\\u{ord(code[0]):04x}", line) + "\n")


class Audacity(Writer):
    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        stream.writelines(f"{row.start:.6f}\t{row.end:.6f}\t{printable(row.label)}\n" for row in rows if row.label)


class Raven(Writer):
    """A table for one recording."""

    file_columns: tuple[str, ...] = ("File",)
    selections = 0
    elapsed = 0.0  # seconds of the table's earlier recordings

    def header(self, stream: TextIO) -> None:
        self.selections, self.elapsed = 0, 0
        write_rows(stream, [[*RAVEN_HEADER, *self.file_columns, *["Time"] * self.clock]], "\t")

    def write(self, stream: TextIO, recording: Recording, rows: Iterable[Prediction]) -> None:
        for row in (row for row in rows if row.label):
            self.selections += 1
            times = (round(self.elapsed + time, TIME_DIGITS) for time in (row.start, row.end))
            place = [self.selections, "Spectrogram 1", self.options.channel or 1, *times, *self.band_hz]
            found = [row.label, round(row.confidence, SCORE_DIGITS), *self.file_cells(recording, row)]
            write_rows(stream, [[*place, *found, *[clock_text(recording.began, row.start)] * self.clock]], "\t")
        self.elapsed += recording.seconds

    def file_cells(self, recording: Recording, row: Prediction) -> list[Any]:
        return [recording.name]


class RavenSequence(Raven):
    """A table for many recordings, which Raven lays end to end."""

    file_columns = ("Begin Path", "Begin File", "File Offset (s)")

    def file_cells(self, recording: Recording, row: Prediction) -> list[Any]:
        return [str(recording.path), recording.path.name, round(row.start, TIME_DIGITS)]


class Format(NamedTuple):
    writer: type[Writer]
    chosen_by: tuple[str, ...] = ()  # suffixes of `out`
    per_recording: str = ""  # the suffix of its files, if each recording can get its own
    combined: type[Writer] | None = None  # if so, its writer of one file for several recordings


FORMATS = {
    "csv": Format(Csv),
    "jsonl": Format(JsonLines, chosen_by=(".jsonl", ".ndjson", ".json")),
    "audacity": Format(Audacity, per_recording=".labels.txt"),
    "raven": Format(Raven, per_recording=".selections.txt", combined=RavenSequence),
}
