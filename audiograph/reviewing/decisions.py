"""The decisions, kept in the manifest itself: each one locks it, reads what others wrote, and replaces it whole."""

import io
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from audiograph.datasets.cells import LabelReader, is_present, seconds
from audiograph.datasets.table import Row, heading, open_table
from audiograph.reviewing.detections import Claim, Recordings, marks_of, stretch_of
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import atomic
from audiograph.runtime.text import clean_name, name_key, printable, write_rows

REQUIRED = ("file", "start", "end", "label", "verdict")
COLUMNS = (*REQUIRED, "confidence", "detection")
DETECTION = re.compile(r"(.+) (\d{1,10}(?:\.\d+)?)-(\d{1,10}(?:\.\d+)?)")
WAIT_SECONDS = 10
MAX_LABEL_LENGTH = 200


class Decision(NamedTuple):
    """What was heard where a claim was made. Another label than the claim's also rejects the claim."""

    verdict: Literal["present", "absent"]
    start: float
    end: float
    label: str


class Line(NamedTuple):
    """A row of the manifest."""

    claim: Claim | None  # None for a row about a whole file, or one outside `input`; such rows are only kept
    decision: Decision | None
    cells: list[str]
    text: str


class Conflict(InputError):
    """The claim was decided otherwise since the page last saw it."""


def number(value: float) -> str:
    return f"{value:.4f}".rstrip("0").rstrip(".")


def as_line(cells: list[str]) -> str:
    write_rows(stream := io.StringIO(), [cells])
    return stream.getvalue()


def usable_label(label: str) -> str:
    """A name that training will read back as one class."""
    if not (label := clean_name(label)) or len(label) > MAX_LABEL_LENGTH or printable(label) != label:
        raise InputError(f"a class needs a name of 1 to {MAX_LABEL_LENGTH} printable characters")
    if LabelReader.parts(label) != [label]:
        raise InputError(f"{label} would be read as several classes; leave out ; and |, and put a space after a comma")
    return label


class DecisionStore:
    def __init__(self, path: Path, recordings: Recordings) -> None:
        self.path, self.recordings = path.resolve(), recordings
        self.content: bytes | None = None
        self.header: list[str] = []
        self.lines: list[Line] = []
        self.decisions: dict[Claim, Decision] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Take in what another process or an editor wrote. Returns whether there was anything."""
        content = self.path.read_bytes() if self.path.exists() else b""
        if content == self.content:
            return False
        self.header, self.lines = self.read() if content.strip() else (list(COLUMNS), [])
        self.content, self.decisions = content, {}
        for claim, decision, _, _ in self.lines:
            # A claim that got another label has two rows, and the one that is present tells both.
            if claim and decision and (claim not in self.decisions or decision.verdict == "present"):
                self.decisions[claim] = decision
        return True

    def read(self) -> tuple[list[str], list[Line]]:
        if not (table := open_table(self.path, lambda headings: headings >= set(REQUIRED))):
            raise InputError(
                f"{self.path} is no review, as it lacks the columns {', '.join(REQUIRED)}; choose another out"
            )
        added = [name for name in COLUMNS if name not in table.headings]
        columns = {name: table.headings.index(name) for name in COLUMNS if name not in added}
        rows, lines = table.rows(columns), []
        marks = marks_of(rows)
        names = {cell: self.recordings.name(cell, self.path.parent) for cell in set(table.column(columns["file"]))}
        for row, cells in zip(rows, table.lines.values(), strict=True):
            cells, claim, decision = cells + [""] * len(added), None, None
            verdict: Literal["present", "absent"] = "present" if is_present(row) else "absent"
            for name in ("start", "end"):  # decimal commas must not be mixed with the points of new rows
                if (time := seconds(row, name, marks)) is not None:
                    cells[columns[name]] = number(time)
            if (stretch := stretch_of(row, marks)) and (file := names[row.cells["file"]]) and row.cells["label"]:
                decision = Decision(verdict, *stretch, clean_name(row.cells["label"]))
                claim = claim_of(row, file, decision)
            lines.append(Line(claim, decision, cells, as_line(cells)))
        return table.header + added, lines

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), WAIT_SECONDS):
                yield
        except Timeout:
            raise InputError(f"another process keeps {self.path} locked") from None

    def save(self, claim: Claim, decision: Decision | None, confidence: float) -> None:
        """Set or take back one decision. Call it while `locked`, after `refresh`. It returns once that is on disk."""
        earlier = [line for line in self.lines if line.claim == claim]
        lines = [line for line in self.lines if line.claim != claim]
        if decision:
            notes = earlier[-1].cells if earlier else [""] * len(self.header)
            rows = [self.line(claim, row, confidence, notes) for row in rows_for(claim, decision)]
            check_consistent(rows, lines)
            lines += rows
        content = "".join([as_line(self.header), *(line.text for line in lines)]).encode()
        write_durably(self.path, content)
        self.content, self.lines = content, lines
        if decision:
            self.decisions[claim] = decision
        else:
            self.decisions.pop(claim, None)

    def line(self, claim: Claim, row: Decision, confidence: float, notes: list[str]) -> Line:
        path = self.recordings.path(claim.file)
        if self.recordings.files[claim.file] != claim.file:
            raise InputError(f"the name {claim.file} is not UTF-8, so a manifest cannot hold it; rename the file")
        ours = {
            "file": (path.relative_to(self.path.parent) if path.is_relative_to(self.path.parent) else path).as_posix(),
            "start": number(row.start),
            "end": number(row.end),
            "label": row.label,
            "verdict": row.verdict,
            "confidence": "" if math.isnan(confidence) or row.label != claim.label else number(confidence),
            "detection": f"{claim.label} {number(claim.start)}-{number(claim.end)}",
        }
        cells = [ours.get(heading(name), note) for name, note in zip(self.header, notes, strict=True)]
        return Line(claim, row, cells, as_line(cells))


def claim_of(row: Row, file: str, decision: Decision) -> Claim:
    """What a row answers. One that was typed by hand answers a detection with its own times and label."""
    if match := DETECTION.fullmatch(row.cells.get("detection", "")):
        return Claim(file, float(match[2]), float(match[3]), match[1])
    return Claim(file, decision.start, decision.end, decision.label)


def rows_for(claim: Claim, decision: Decision) -> list[Decision]:
    rejection = Decision("absent", claim.start, claim.end, claim.label)
    return [decision] if decision.label == claim.label else [rejection, decision]


def check_consistent(new: list[Line], others: list[Line]) -> None:
    """Training refuses a class that is both present and absent in one stretch."""
    for claim, row, _, _ in new:
        assert claim and row
        for theirs, other, _, _ in others:
            if not (theirs and other and other.start == row.start and other.end == row.end):
                continue
            if (
                theirs.file == claim.file
                and other.verdict != row.verdict
                and name_key(other.label) == name_key(row.label)
            ):
                raise InputError(f"{row.label} is already marked {other.verdict} in this stretch; clear that first")


def write_durably(path: Path, content: bytes) -> None:
    """So that it also survives a power cut."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, scratch)
    with suppress(OSError):  # not every system can open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
