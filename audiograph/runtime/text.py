"""Names as text: equal however they were typed, and safe in a spreadsheet."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from audiograph.runtime.files import atomic, readable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
CONTROL_CODE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def printable(name: str, keep: str = "") -> str:
    """With each control code spelled out, as `\\r` or `\\x1b`, unless it is in `keep`."""
    return CONTROL_CODE.sub(lambda code: code[0] if code[0] in keep else ascii(code[0])[1:-1], readable(name))


def clean_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", readable(name)).split())


def name_key(name: str) -> str:
    """Equal for `Car horn` and `car_horn`."""
    return unicodedata.normalize("NFKC", clean_name(name.replace("_", " "))).casefold()


class Spellings(dict[str, str]):
    """Gives every spelling of a name the first one seen."""

    def usual(self, name: str) -> str:
        return self.setdefault(name_key(name), clean_name(name))


def as_text(cell: Any) -> Any:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) and cell != "-" else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def write_rows(stream: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    """A CSV file keeps control codes, in quotes. A terminal would obey them, and Raven knows no quotes."""
    spelled = printable if delimiter == "\t" or stream.isatty() else readable
    # The csv module quotes a carriage return only if lines end in one.
    lines = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(lines, delimiter=delimiter, lineterminator="\r\n")
    writer.writerows([as_text(spelled(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows)


def write_csv(path: Path, rows: Iterable[Sequence[Any]], delimiter: str = ",") -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, rows, delimiter)
