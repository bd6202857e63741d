"""What the cells of a table of labels mean: times, labels and verdicts."""

import re
import unicodedata
from collections.abc import Iterable

from audiograph.datasets.table import Row
from audiograph.runtime.text import Spellings, name_key

TIME = re.compile(r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,15}(?:\.\d*)?(?:[eE][-+]?\d\d?)?|\.\d+)(?:\s*s)?")
AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "-")  # as R, pandas and people leave a time out
VERDICTS = dict.fromkeys(("present", "yes", "y", "true", "1"), True) | dict.fromkeys(
    ("absent", "no", "n", "false", "0"), False
)


def plain_number(cell: str) -> str:
    """`1.234,5`, `1 234,5` and `1,234.5` all become `1234.5`."""
    ungrouped = re.sub(r"(?<=\d)(?:[ '’]|,(?=.*\.)|\.(?=.*,))(?=\d{3}(?!\d))", "", unicodedata.normalize("NFKC", cell))
    return ungrouped.replace(",", ".")


def is_time(cell: str) -> bool:
    return bool(TIME.fullmatch(plain_number(cell).removeprefix("-")))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that a table's times are seen to use before their decimals."""
    return {mark[1] for cell in cells if not AMBIGUOUS.fullmatch(cell) and (mark := re.search(r"([.,])[^.,]*$", cell))}


def seconds(row: Row, column: str, marks: set[str]) -> float | None:
    """`marks` are the table's `decimal_marks`, which settle whether `1,234` is one second or a thousand."""
    cell = row.cells.get(column, "")
    if cell.casefold() in NO_VALUE:
        return None
    if (doubt := AMBIGUOUS.fullmatch(cell)) and (marks != {","} if doubt[1] == "," else marks == {","}):
        fraction, whole = cell.replace(doubt[1], "," if marks == {","} else "."), cell.replace(doubt[1], "")
        raise row.error(f"{column} {cell} is ambiguous; write {fraction} or {whole}")
    match = TIME.fullmatch(re.sub(r"^-(?=[0.]+$)", "", plain_number(cell)))  # Audacity may write -0.000000
    if not match:
        raise row.error(f"{column} should be seconds or h:mm:ss, not {cell!r}")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3])


def is_present(row: Row) -> bool:
    verdict = row.cells.get("verdict", "present")
    if verdict.casefold() not in VERDICTS:
        raise row.error(f"the verdict should be present or absent, not {verdict!r}")
    return VERDICTS[verdict.casefold()]


class LabelReader:
    """Splits label cells, and spells each class one way.

    Semicolons, bars and bare commas (FSD50K's `Bark,Dog`) separate labels. A comma with a space may belong to
    a name (`Cry, baby`), so it separates only names that also stand alone.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.spellings = Spellings()
        cells = {row.cells.get("label", "") for row in rows}
        self.alone = {name_key(part) for cell in cells for part in self.parts(cell)}

    @staticmethod
    def parts(cell: str) -> list[str]:
        if re.fullmatch(r"""\[(\s*('[^']*'|"[^"]*")\s*,?)*\]""", cell):  # a list, as pandas writes it
            return [single or double for single, double in re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)]
        return re.split(r"[;|]|,(?!\s)", cell)

    def labels(self, row: Row) -> list[str]:
        labels = []
        for part in self.parts(row.cells.get("label", "")):
            pieces = part.split(",")
            alone = [name_key(piece) in self.alone for piece in pieces]
            if any(alone) and not all(alone):
                raise row.error(f"{part!r} could be one label or several; separate labels by ; or drop the comma")
            labels += pieces if all(alone) else [part]
        return sorted({self.spellings.usual(label) for label in labels if label.strip()})
