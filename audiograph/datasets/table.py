"""Reading a table as spreadsheets save it: any common separator, titles above, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from audiograph.runtime.errors import InputError
from audiograph.runtime.files import read_text
from audiograph.runtime.text import from_text

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 50
MAX_TABLE_BYTES = 500_000_000

IsHeader = Callable[[set[str]], bool]  # of a row's cells, as `heading` spells them


class Row(NamedTuple):
    where: str  # "file, line N", for messages
    cells: dict[str, str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")

    def whole_number(self, column: str) -> int:
        match = re.fullmatch(r"(?i)(?:fold[ _-]?)?(\d{1,9})(?:[.,]0{1,2})?", self.cells[column])
        if not match:
            raise self.error(f"{column} should be a whole number, not {self.cells[column]!r}")
        return int(match[1])


class Table(NamedTuple):
    path: Path
    header: list[str]
    lines: dict[int, list[str]]  # by line number, each as long as the header

    @property
    def headings(self) -> list[str]:
        return [heading(cell) for cell in self.header]

    def column(self, index: int) -> list[str]:
        return [cells[index] for cells in self.lines.values()]

    def rows(self, columns: Mapping[str, int]) -> list[Row]:
        for index in columns.values():
            if self.headings.count(self.headings[index]) > 1:
                raise InputError(f"{self.path}: the header has two columns called {self.header[index]}")
        return [
            Row(f"{self.path}, line {number}", {name: cells[index] for name, index in columns.items()})
            for number, cells in self.lines.items()
        ]


class Header(NamedTuple):
    cells: list[str]
    separator: str
    line: int


def heading(cell: str) -> str:
    """`Start Time (s)` becomes `starttime`."""
    return re.sub(r"[(\[](s|sec|secs|seconds)([)\]]|$)|[\W_]", "", cell.casefold())


def tidy(cell: str) -> str:
    return from_text(cell.replace("\0", "").strip())


def table_text(path: Path) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for a table")
    return read_text(path)


def find_header(text: str, is_header: IsHeader) -> Header | None:
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in islice(reader, HEADER_WITHIN_ROWS):
                if is_header(set(map(heading, cells))):
                    return Header([" ".join(cell.split()) for cell in cells], separator, reader.line_num)
        except csv.Error:  # not with this separator
            continue
    return None


def open_table(path: Path, is_header: IsHeader) -> Table | None:
    """None if no row near the top is a header."""
    text = table_text(path)
    if not (header := find_header(text, is_header)):
        return None
    width, lines = len(header.cells), {}
    for number, cells in records(path, text.split("\n"), header):
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {number}: more cells than the header has; put quotes around a cell with a separator"
            )
        cells = (cells + [""] * width)[:width]
        if any(cells) and cells != header.cells:
            lines[number] = cells
    return Table(path, header.cells, lines)


def records(path: Path, lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row below the header, with the line on which it starts."""
    body = (f"{line}\n" for line in islice(lines, header.line, None))
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True)
    done = header.line
    try:
        for cells in reader:
            last = header.line + reader.line_num
            if last > done + 1 and swallows_rows(lines[done:last], cells, header):
                raise csv.Error
            yield done + 1, [tidy(cell) for cell in cells]
            done = last
    except csv.Error:
        raise InputError(
            f'{path}, line {done + 1}: a cell opens with " and runs on into the rows below; close or remove the quote'
        ) from None


def swallows_rows(lines: list[str], cells: list[str], header: Header) -> bool:
    """Whether a row of several lines comes from a stray quote, and not from a note with line breaks."""
    try:
        list(csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # Two stray quotes, such as ditto marks, enclose a row's worth of separators. In prose a space follows each.
    separators = re.compile(rf"{re.escape(header.separator)}(?! )|\.\w{{3,4}} *{re.escape(header.separator)} ")
    return any("\n" in cell and len(separators.findall(cell)) >= max(1, len(header.cells) // 2) for cell in cells)


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Row]:
    """Rows by column name. `columns` gives the headings accepted for each, the preferred one first."""
    table = open_table(path, lambda headings: all(headings.intersection(columns[name]) for name in required))
    if table is None:
        raise InputError(f"{path} has no header row with the columns {' and '.join(required)}")
    present = {name: [each for each in accepted if each in table.headings] for name, accepted in columns.items()}
    return table.rows({name: table.headings.index(found[0]) for name, found in present.items() if found})
