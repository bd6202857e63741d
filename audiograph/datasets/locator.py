"""Finding the recording that a cell names, or that an annotation file is named after."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from audiograph.audio.discovery import find_recordings
from audiograph.datasets.table import Row
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import clean_name

TABLE_FOLDER = re.compile(r"(?i)(.*[._ -])?(meta(data)?|annotations?|labels?|selections?|tables|ground.?truth)")
ANNOTATION_ENDING = re.compile(r"[-_ ]+(labels?|label.?track|annotations?|selections?|events|raven|audacity|full)$")


def folded(name: str) -> str:
    return clean_name(name).casefold()


def root_around(table: Path) -> Path:
    """Where a table's recordings lie: below its folder, or beside a folder such as `metadata/train`."""
    return next((folder.parent for folder in table.parents[:2] if TABLE_FOLDER.fullmatch(folder.name)), table.parent)


def recording_names(annotation: Path) -> Iterator[str]:
    """`night.wav.Table.1.selections.txt` may belong to `night.wav` or `night`; the longest name comes first."""
    parts = folded(annotation.name).split(".")
    for count in range(len(parts) - 1, 0, -1):
        if not parts[count][:1].isdigit():  # `night.2.txt` is not about `night.wav`
            yield (name := ".".join(parts[:count]))
            yield ANNOTATION_ENDING.sub("", name)


class Locator:
    """The recordings below `root`, which is searched only when needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.located: dict[tuple[Path, str], Path] = {}
        self.spellings: dict[tuple[Path, str], Path] = {}
        self.passed_over: Counter[str] = Counter()
        self.moved_from: dict[Path, str] = {}

    @cached_property
    def recordings(self) -> list[Path]:
        return list(find_recordings(self.root, self.passed_over))

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.recordings:
            for name in {path.name, path.stem}:
                found[folded(name)].append(path)
        return dict(found)

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def named_by(self, annotation: Path) -> list[Path]:
        """The recordings that an annotation file could be named after."""
        name = next((name for name in recording_names(annotation) if name in self.by_name), None)
        return nearest(self.by_name[name], annotation.parent) if name else []

    def locate(self, row: Row, table: Path, column: str = "file", annotation: bool = False) -> Path:
        """The file that a cell names: by its path, or else by as much of it as is unique."""
        cell = row.cells[column].replace("\\", "/")
        if not cell:
            raise row.error("the file is empty")
        if (table, cell) not in self.located:
            matches = self.matches(cell, table, annotation)
            if len(matches) != 1:
                cause = f"could be {matches[0]} or {matches[1]}" if matches else "does not exist"
                raise row.error(f"{cell} {cause}")
            # `a.wav` and `../night/a.wav` are one recording.
            self.located[table, cell] = self.spellings.setdefault(place(matches[0]), matches[0])
        return self.located[table, cell]

    def matches(self, cell: str, table: Path, annotation: bool) -> list[Path]:
        for folder in (table.parent, self.root, self.root / "audio"):
            if os.path.isfile(folder / cell):  # noqa: PTH113, as Path.is_file raises on an overlong name
                return [folder / cell]
        named = self.by_name.get(folded(PureWindowsPath(cell).name), [])
        if annotation and (cell.startswith("/") or PureWindowsPath(cell).drive):
            return self.moved(cell, named)
        ending = f"/{folded(cell).removeprefix('./')}"
        named = [
            path
            for path in named
            if "/" not in cell or any(folded(each.as_posix()).endswith(ending) for each in (path, path.with_suffix("")))
        ]
        if annotation:
            return nearest(named, table.parent)
        return [path for path in named if path.is_relative_to(table.parent)] or named

    def moved(self, cell: str, named: list[Path]) -> list[Path]:
        """Raven stores the path on the annotator's computer."""
        matches = nearest(named, PurePosixPath(cell).parent)
        if len(matches) == 1:
            # Recorders at two sites give equal names, so a missing file must not pass for its namesake.
            earlier = self.moved_from.setdefault(matches[0], cell)
            if PurePosixPath(folded(earlier)).parent.name != PurePosixPath(folded(cell)).parent.name:
                raise InputError(f"both {earlier} and {cell} are annotated, but there is only {matches[0]}")
        return matches


def place(path: Path) -> tuple[Path, str]:
    return path.parent.resolve(), path.name


def nearest(paths: list[Path], folder: Path | PurePosixPath) -> list[Path]:
    """Those in `folder`, or else those that share most folder names with it: `audio/north` for `labels/north`."""
    names = set(map(folded, folder.parts))
    likeness = [(path.parent == folder, len(names.intersection(map(folded, path.parent.parts)))) for path in paths]
    best = max(likeness, default=None)
    return [path for path, like in zip(paths, likeness, strict=True) if like == best]
