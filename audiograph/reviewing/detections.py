"""What there is to review: a table of detections, or the model's events."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from audiograph import __version__
from audiograph.datasets.cells import decimal_marks, seconds
from audiograph.datasets.columns import HEADINGS
from audiograph.datasets.table import Row, read_table
from audiograph.inference.decision import LABEL_SEPARATOR, DecodeOptions
from audiograph.inference.folder_job import FolderJob, Input, version_of
from audiograph.inference.job import JobOptions
from audiograph.inference.predictor import Predictor
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import cache_folder, content_hash, digest, readable
from audiograph.runtime.text import clean_name

TIME_DIGITS = 4
COLUMNS = {role: HEADINGS[role] for role in ("file", "start", "end", "label", "file_offset")}
COLUMNS["confidence"] = ("confidence", "score", "probability", "similarity")


class Claim(NamedTuple):
    """That a class is heard in a stretch of a recording. The model, a search or the user may make it."""

    file: str
    start: float
    end: float
    label: str


class Detection(NamedTuple):
    claim: Claim
    confidence: float  # NaN if it has none


class Recordings:
    """The recordings under `input`, by the names that `predict` gives them. Nothing else is ever opened."""

    def __init__(self, found: Input) -> None:
        self.root = found.root.resolve()
        self.files = {readable(file): file for file in found.files}

    def name(self, cell: str, folder: Path) -> str | None:
        """Of the recording that a path means, which is absolute or relative to `folder`."""
        for path in (folder / cell, folder / cell.replace("\\", "/")):
            for place in (Path(os.path.normpath(path)), Path(os.path.realpath(path.parent), path.name)):
                if place.is_relative_to(self.root) and (name := place.relative_to(self.root).as_posix()) in self.files:
                    return name
        return None

    def path(self, name: str) -> Path:
        if name not in self.files:
            raise AudioError(
                f"is not among the recordings in {self.root}; if it was moved, put it back and start again"
            )
        if not (path := self.root / self.files[name]).exists():
            raise AudioError(f"is no longer in {self.root}; it was moved, or its drive was removed")
        return path


def stretch_of(row: Row, marks: set[str], start: str = "start", end: str = "end") -> tuple[float, float] | None:
    """None if a time is left out."""
    try:  # nearly always, and five times sooner
        first, last = float(row.cells[start]), float(row.cells[end])
        is_plain = "," not in marks and 0 <= first < last < 1e9
    except ValueError:
        is_plain = False
    if not is_plain:
        times = seconds(row, start, marks), seconds(row, end, marks)
        if times[0] is None or times[1] is None:
            return None
        first, last = times[0], times[1]
    if (last := round(last, TIME_DIGITS)) <= (first := round(first, TIME_DIGITS)):
        raise row.error(f"end ({last:g}) should come after start ({first:g})")
    return first, last


def marks_of(rows: list[Row]) -> set[str]:
    """Decimal marks matter only in a table whose times have a comma."""
    times = [row.cells[column] for row in rows for column in ("start", "end")]
    return decimal_marks(times) if "," in "".join(times) else set()


def confidence_of(row: Row) -> float:
    if not (cell := row.cells.get("confidence")):
        return math.nan
    try:
        if 0 <= (confidence := float(cell.replace(",", "."))) <= 1:
            return confidence
    except ValueError:
        pass
    raise row.error(f"the confidence should be a number from 0 to 1, not {cell!r}")


def read_detections(path: Path, recordings: Recordings) -> list[Detection]:
    if not path.is_file():
        raise InputError(f"detections={path} " + ("is not a file" if path.exists() else "does not exist"))
    rows = read_table(path, COLUMNS, ["file", "label"])
    if rows and not {"start", "end"} <= rows[0].cells.keys():
        raise InputError(f"{path} has no columns start and end; make it with audiograph predict mode=events")
    folders, names = (recordings.root, path.absolute().parent), {}
    for cell in {row.cells["file"] for row in rows}:
        found = (recordings.name(cell, folder) for folder in folders)
        names[cell] = cell if cell in recordings.files else next(filter(None, found), cell)
    if rows and recordings.files.keys().isdisjoint(names.values()):
        raise InputError(f"none of the recordings in {path}, such as {rows[0].cells['file']}, is in {recordings.root}")
    return list(detections_in(rows, names))


def detections_in(rows: list[Row], names: dict[str, str]) -> Iterator[Detection]:
    marks = marks_of(rows)
    cells = {row.cells["label"] for row in rows}
    labels = {cell: list(filter(None, map(clean_name, cell.split(LABEL_SEPARATOR)))) for cell in cells}
    for row in rows:
        if not labels[row.cells["label"]]:  # a window in which nothing was heard
            continue
        if not row.cells["file"] or not (stretch := stretch_of(row, marks)):
            raise row.error("a detection needs a file, a start and an end")
        start, end = stretch
        if "file_offset" in row.cells and (offset := seconds(row, "file_offset", marks)) is not None:
            start, end = round(offset, TIME_DIGITS), round(offset + end - start, TIME_DIGITS)  # Raven's times run on
        for label in labels[row.cells["label"]]:
            yield Detection(Claim(names[row.cells["file"]], start, end, label), confidence_of(row))


def detect(predictor: Predictor, input: Path, found: Input, channel: int | None) -> tuple[Path, int]:
    """A table of the model's events, and `predict`'s exit status. It is kept, so that a review can be continued."""
    versions = [(file, version_of(found.root / file)) for file in found.files]
    key = digest(__version__, content_hash(predictor.path), found.root.resolve(), versions, channel)
    table = cache_folder() / "review" / f"{key}.csv"
    checksum = table.with_suffix(".sha256")
    if table.is_file() and checksum.is_file() and checksum.read_bytes() == content_hash(table).encode():
        return table, 0
    job = JobOptions(input=input, out=table, overwrite=True)
    status = FolderJob(predictor, DecodeOptions(mode="events", channel=channel), job, found).run()
    checksum.write_text(content_hash(table))
    return table, status
