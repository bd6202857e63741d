"""Label files without a header: Audacity's label tracks and DCASE's `onset offset label` lists."""

import csv
import re
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from audiograph.audio.discovery import AUDIO_SUFFIXES
from audiograph.datasets.cells import is_time
from audiograph.datasets.columns import HEADINGS, OFFSET
from audiograph.datasets.table import HEADER_WITHIN_ROWS, Table, heading, table_text, tidy
from audiograph.runtime.errors import InputError

SEPARATORS = "\t;|, "  # a decimal comma or a label may hold the later ones
HEADER = ["file", "start", "end", "label", "later columns"]
MAX_LINE = 10_000


def split_line(line: str, separator: str) -> list[str]:
    return [tidy(cell) for cell in next(csv.reader([line[:MAX_LINE]], delimiter=separator, skipinitialspace=True))]


def event_cells(line: str, separator: str) -> list[str] | None:
    """The cells under `HEADER` of `[file [scene]] start end label [more]`."""
    cells, file = split_line(line.strip(" "), separator), ""
    if separator != " ":
        cells = list(dropwhile(lambda cell: not cell, cells))  # a spreadsheet's empty first column
    if cells and PurePosixPath(cells[0]).suffix.lower() in AUDIO_SUFFIXES:
        file, *cells = cells
        cells = cells[1:] if cells and not is_time(cells[0]) else cells
    if len(cells) < 2 or not (is_time(cells[0]) and is_time(cells[1])):
        return None
    # A label may hold spaces and commas, so these end it only where more columns are usual.
    after_label = len(cells) if separator in ", " and not file else 3
    return [file, *cells[:2], separator.join(cells[2:after_label]), " ".join(cells[after_label:]).strip()]


def first_event(text: str) -> tuple[str, list[str]] | None:
    """The separator of the first event near the top, and the lines above that."""
    lines = text.split("\n", HEADER_WITHIN_ROWS)[:HEADER_WITHIN_ROWS]
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            if event_cells(line, separator):
                return separator, lines[:number]
    return None


def is_track(text: str, beside_recording: bool) -> bool:
    """A track with a faulty first row is still one if it has a recording's name, unless it could be prose."""
    if not (found := first_event(text)):
        return False
    separator, above = found
    return (beside_recording and separator != " ") or all(is_title(line, separator) for line in above)


def is_remark(line: str) -> bool:
    """An empty row, a comment, or the line after a backslash on which Audacity gives a label's frequencies."""
    return bool(re.match(r'[\s",;|]*($|\\|#(?![A-Z/0]+[!?]|N/A|##+[\t;,]))', line))  # but not Excel's #DIV/0!


def is_title(line: str, separator: str) -> bool:
    cells = [heading(cell) for cell in split_line(line, separator) if cell]
    if is_remark(line) or len(cells) < 2:
        return not line.lstrip()[:1].isdigit()
    return cells[0] in HEADINGS["start"] and cells[1] in HEADINGS["end"] + OFFSET


def open_track(path: Path) -> Table:
    text = table_text(path)
    found = first_event(text)
    if found is None and not all(map(is_remark, text.split("\n"))):
        raise InputError(
            f"{path} has neither a header with start, end and label (see data.columns), nor such rows without one"
        )
    separator = found[0] if found else "\t"
    lines: dict[int, list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if cells := event_cells(line, separator):
            # Such as `start end low high label`, or `start end confidence label`.
            if is_time(cells[3]) and any(map(str.isalpha, cells[4])):
                raise InputError(
                    f"{path}, line {number}: the label could be {cells[3]} or {cells[4]}; add a header row"
                )
            lines[number] = cells
        elif not (is_remark(line) or (not lines and is_title(line, separator))):
            advice = "; if it is a header, name its columns with data.columns" * (not lines)
            raise InputError(f"{path}, line {number}: expected a start, an end and a label, not {line[:60]!r}{advice}")
    first = 0 if any(cells[0] for cells in lines.values()) else 1
    return Table(path, HEADER[first:], {number: cells[first:] for number, cells in lines.items()})
