"""Writing predictions as CSV, JSON Lines, Audacity labels or Raven selection tables."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TextIO

from audiograph.config.options import Decision, Format
from audiograph.inference.results import Prediction
from audiograph.runtime.files import readable
from audiograph.runtime.spreadsheet import write_rows

PER_RECORDING_SUFFIXES = {"audacity": ".labels.txt", "raven": ".selections.txt"}
RAVEN_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Label", "Confidence", "File"),
)
TIME_DIGITS, SCORE_DIGITS = 4, 4


class Writer(NamedTuple):
    format: Format
    decision: Decision
    classes: int
    embedding_size: int
    band_hz: tuple[float, float]  # what the model hears

    def write_header(self, stream: TextIO) -> None:
        if self.format == "csv":
            times = ["start", "end"] * (self.decision.mode != "clips")
            ranks = [f"{name}_{rank}" for rank in range(2, self.top_k + 1) for name in ("label", "confidence")]
            embedding = [f"embedding_{index}" for index in range(self.embedding_size * self.decision.embeddings)]
            write_rows(stream, [["file", *times, "label", "confidence", *ranks, *embedding]])
        elif self.format == "raven":
            write_rows(stream, [RAVEN_HEADER], "\t")

    def write(self, stream: TextIO, file: str, rows: Iterable[Prediction]) -> None:
        file = readable(file)
        labelled = (row for row in rows if row.label)
        if self.format == "csv":
            write_rows(stream, (self.csv_row(file, row) for row in rows))
        elif self.format == "jsonl":
            stream.writelines(json.dumps(self.record(file, row), ensure_ascii=False) + "\n" for row in rows)
        elif self.format == "audacity":
            stream.writelines(f"{row.start:.6f}\t{row.end:.6f}\t{row.label}\n" for row in labelled)
        else:
            write_rows(stream, self.raven_rows(file, labelled), "\t")

    @property
    def top_k(self) -> int:
        return min(self.decision.top_k, self.classes)

    def record(self, file: str, row: Prediction) -> dict[str, Any]:
        record: dict[str, Any] = {"file": file}
        if self.decision.mode != "clips":
            record |= {"start": round(row.start, TIME_DIGITS), "end": round(row.end, TIME_DIGITS)}
        record |= {"label": row.label, "confidence": round(row.confidence, SCORE_DIGITS)}
        if self.top_k > 1:
            record["top"] = [{"label": name, "confidence": round(score, SCORE_DIGITS)} for name, score in row.top]
        if row.embedding is not None:
            record["embedding"] = row.embedding.astype(float).round(SCORE_DIGITS).tolist()
        return record

    def csv_row(self, file: str, row: Prediction) -> list[Any]:
        record = self.record(file, row)
        runners_up = list(chain.from_iterable(entry.values() for entry in record.pop("top", [])[1:]))
        embedding = record.pop("embedding", [])
        return [*record.values(), *(runners_up or [""] * 2 * (self.top_k - 1)), *embedding]

    def raven_rows(self, file: str, rows: Iterable[Prediction]) -> Iterator[list[Any]]:
        for number, row in enumerate(rows, 1):
            place = [self.decision.channel or 1, round(row.start, TIME_DIGITS), round(row.end, TIME_DIGITS)]
            yield [number, "Spectrogram 1", *place, *self.band_hz, row.label, round(row.confidence, SCORE_DIGITS), file]
