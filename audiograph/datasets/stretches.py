"""The stretch of a recording that each row of a table means."""

from pathlib import Path
from typing import NamedTuple

from audiograph.audio.reading import Source, read_blocks, read_duration
from audiograph.datasets.cells import decimal_marks, seconds
from audiograph.datasets.columns import MILLISECONDS, TIME_ROLES
from audiograph.datasets.table import Row, Table
from audiograph.runtime.errors import AudioError

MEASURING_RATE = 8000
TIME_DIGITS = 9  # hides the rounding error of sums


class Stretch(NamedTuple):
    start: float
    end: float | None  # None: to the end of the file


def stretches(table: Table, columns: dict[str, int], rows: list[Row]) -> list[Stretch]:
    """Times within each row's own file. A point has `end == start`."""
    roles = [role for role in TIME_ROLES if role in columns]
    per_second = {role: 1000 if table.headings[columns[role]].endswith(MILLISECONDS) else 1 for role in roles}
    marks = decimal_marks(row.cells[role] for row in rows for role in roles)

    def stretch(row: Row) -> Stretch:
        times = {role: value / per_second[role] for role in roles if (value := seconds(row, role, marks)) is not None}
        if times and (unknown := next((role for role in roles if row.cells[role] and role not in times), None)):
            raise row.error(f"{unknown} should be seconds or h:mm:ss, not {row.cells[unknown]!r}")
        start, end = times.get("start", 0), times.get("end")
        if end is not None and end < start:
            raise row.error(f"end ({end:g}) should come after start ({start:g})")
        if "duration" in times:
            end = round(start + times["duration"], TIME_DIGITS)
        if "file_offset" not in roles:
            return Stretch(start, end)
        if "file_offset" not in times:
            raise row.error(f"{table.header[columns['file_offset']]} is empty")
        offset = times["file_offset"]
        return Stretch(offset, None if end is None else round(offset + end - start, TIME_DIGITS))

    return [stretch(row) for row in rows]


def stretch_name(name: str, start: float, end: float | None) -> str:
    """`night.wav#t=12.5,15`, a W3C media fragment."""
    if not start and end is None:
        return name
    return f"{name}#t={start:.10g}" + (f",{end:.10g}" if end else "")


def seconds_held(path: Path, start: float, end: float | None) -> float:
    """How much of a stretch the file holds. A header's length may be wrong, so the decoder is asked."""
    try:
        if end is None:
            return max(0, read_duration(path) - start)
        return sum(map(len, read_blocks(Source(path, start=start, end=end), MEASURING_RATE))) / MEASURING_RATE
    except AudioError:  # a broken file is named when its clips are read
        return 0
