"""Label files without a header: Audacity's label tracks and DCASE's `onset offset label` lists."""

import csv
import re
from itertools import islice
from pathlib import Path, PurePosixPath

from audiograph.audio.discovery import AUDIO_SUFFIXES
from audiograph.datasets.cells import TIME
from audiograph.datasets.columns import HEADINGS, OFFSET
from audiograph.datasets.table import HEADER_WITHIN_ROWS, Table, heading, table_text, tidy
from audiograph.runtime.errors import InputError

SEPARATORS = "\t;|, "  # a decimal comma or a label may hold the later ones
HEADER = ["file", "start", "end", "label"]
MAX_LINE = 10_000


def split_line(line: str, separator: str) -> list[str]:
    return [tidy(cell) for cell in next(csv.reader([line[:MAX_LINE]], delimiter=separator, skipinitialspace=True))]


def is_time(cell: str) -> bool:
    return bool(TIME.fullmatch(re.sub(r"[,.](?=.*[,.])", "", cell.removeprefix("-")).replace(",", ".")))


def event_cells(line: str, separator: str) -> list[str] | None:
    """The file (or nothing), start, end and label of `[file [scene]] start end label [more]`."""
    cells, file = split_line(line.strip(), separator), ""
    if cells and PurePosixPath(cells[0]).suffix.lower() in AUDIO_SUFFIXES:
        file, *cells = cells
        cells = cells[1:] if cells and not is_time(cells[0]) else cells
    if len(cells) < 2 or not (is_time(cells[0]) and is_time(cells[1])):
        return None
    # A label may hold spaces and commas, so these end it only where more columns are usual.
    whole = separator in ", " and not file
    return [file, *cells[:2], separator.join(cells[2:] if whole else cells[2:3])]


def track_separator(text: str) -> str | None:
    """The separator, if the text opens with an event, or with a title and then one."""
    lines = [line for line in islice(text.split("\n", HEADER_WITHIN_ROWS), HEADER_WITHIN_ROWS) if line.strip()]
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            if event_cells(line, separator):
                return separator if all(is_title(above, separator) for above in lines[:number]) else None
    return None


def is_title(line: str, separator: str) -> bool:
    cells = [heading(cell) for cell in split_line(line, separator) if cell]
    if len(cells) < 2 or line.startswith("#"):
        return not line.lstrip()[:1].isdigit()
    return cells[0] in HEADINGS["start"] and cells[1] in HEADINGS["end"] + OFFSET


def open_track(path: Path) -> Table:
    text = table_text(path)
    separator = track_separator(text)
    if separator is None and text.strip():
        raise InputError(
            f"{path} has neither a header with start, end and label (see data.columns), nor such rows without one"
        )
    lines: dict[int, list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        # Audacity gives a label's frequencies on a line of their own, after a backslash.
        if separator and line.strip(SEPARATORS + '"') and not line.lstrip('" ').startswith(("\\", "#")):
            if cells := event_cells(line, separator):
                lines[number] = cells
            elif lines:
                raise InputError(f"{path}, line {number}: expected a start, an end and a label, not {line[:60]!r}")
    first = 0 if any(cells[0] for cells in lines.values()) else 1
    return Table(path, HEADER[first:], {number: cells[first:] for number, cells in lines.items()})
