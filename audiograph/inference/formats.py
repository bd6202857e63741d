"""Writing predictions as CSV, JSON Lines, Audacity labels or Raven selection tables."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple, TextIO

from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.runtime.text import write_rows

RAVEN_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Label", "Confidence", "File"),
)
TIME_DIGITS, SCORE_DIGITS = 4, 4


class Writer(NamedTuple):
    """What every format needs to know. A subclass defines `write`, and `header` if it has one."""

    options: DecodeOptions
    top_k: int
    embedding_size: int
    band_hz: tuple[float, float]  # what the model hears

    def header(self, stream: TextIO) -> None:
        pass

    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        raise NotImplementedError

    def record(self, file: str, row: Prediction) -> dict[str, Any]:
        record: dict[str, Any] = {"file": file}
        if self.options.mode != "clips":
            record |= {"start": round(row.start, TIME_DIGITS), "end": round(row.end, TIME_DIGITS)}
        record |= {"label": row.label, "confidence": round(row.confidence, SCORE_DIGITS)}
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
        write_rows(stream, [["file", *times, "label", "confidence", *ranks, *embedding]])

    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        write_rows(stream, (self.cells(self.record(file, row)) for row in rows))

    def cells(self, record: dict[str, Any]) -> list[Any]:
        runners_up = list(chain.from_iterable(entry.values() for entry in record.pop("top", [])[1:]))
        embedding = record.pop("embedding", [])
        return [*record.values(), *(runners_up or [""] * 2 * (self.top_k - 1)), *embedding]


class JsonLines(Writer):
    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        stream.writelines(json.dumps(self.record(file, row), ensure_ascii=False) + "\n" for row in rows)


class Audacity(Writer):
    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        stream.writelines(f"{row.start:.6f}\t{row.end:.6f}\t{row.label}\n" for row in rows if row.label)


class Raven(Writer):
    def header(self, stream: TextIO) -> None:
        write_rows(stream, [RAVEN_HEADER], "\t")

    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        for number, row in enumerate((row for row in rows if row.label), 1):
            place = [self.options.channel or 1, round(row.start, TIME_DIGITS), round(row.end, TIME_DIGITS)]
            found = [row.label, round(row.confidence, SCORE_DIGITS), file]
            write_rows(stream, [[number, "Spectrogram 1", *place, *self.band_hz, *found]], "\t")


class Format(NamedTuple):
    writer: type[Writer]
    chosen_by: tuple[str, ...] = ()  # suffixes of `out`
    per_recording: str = ""  # the suffix of its files, if each recording gets its own


FORMATS = {
    "csv": Format(Csv),
    "jsonl": Format(JsonLines, chosen_by=(".jsonl", ".ndjson", ".json")),
    "audacity": Format(Audacity, per_recording=".labels.txt"),
    "raven": Format(Raven, per_recording=".selections.txt"),
}
