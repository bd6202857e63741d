"""Reading a table as spreadsheets save it: any common separator, titles above, empty rows."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from audiograph.runtime.errors import InputError
from audiograph.runtime.files import read_text
from audiograph.runtime.text import from_text

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 50
MAX_TABLE_BYTES = 500_000_000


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


def heading(cell: str) -> str:
    """`Start Time (s)` becomes `starttime`."""
    return re.sub(r"\((s|sec|secs|seconds)\)|[\W_]", "", cell.casefold())


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Row]:
    """Rows by column name. `columns` gives the headings accepted for each, the preferred one first."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for a table")
    text = read_text(path)
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for header in islice(reader, HEADER_WITHIN_ROWS):
                headings = [heading(cell) for cell in header]
                found = {
                    column: headings.index(names[0])
                    for column, accepted in columns.items()
                    if (names := [name for name in accepted if name in headings])
                }
                if all(column in found for column in required):
                    lines = ((f"{path}, line {reader.line_num}", cells) for cells in reader)
                    return [parse_row(*line, header, headings, found) for line in lines if is_data(line[1], header)]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    raise InputError(f"{path} has no header row with the columns {' and '.join(required)}")


def is_data(cells: list[str], header: list[str]) -> bool:
    return any(cell.strip() for cell in cells) and cells != header


def parse_row(where: str, cells: list[str], header: list[str], headings: list[str], found: dict[str, int]) -> Row:
    for index in found.values():
        if headings.count(headings[index]) > 1:
            raise InputError(f"{where}: the header has two columns called {header[index].strip()}")
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{where}: more cells than the header has; put quotes around a cell with a separator")
    padded = cells + [""] * len(header)
    return Row(where, {column: from_text(padded[index].strip()) for column, index in found.items()})
