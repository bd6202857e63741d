"""What `data.root` holds: recordings, manifests, annotation files and other tables."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from audiograph.audio.discovery import AUDIO_SUFFIXES, SYSTEM_FOLDERS
from audiograph.config.data import DataSettings
from audiograph.datasets.columns import HEADINGS, has
from audiograph.datasets.locator import TABLE_FOLDER, Locator, folded, root_around
from audiograph.datasets.table import find_header, heading
from audiograph.datasets.tracks import is_track
from audiograph.runtime.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".ann", ".lab", *WORKBOOK_SUFFIXES)
ANNOTATION_NAME = re.compile(r"(?i).+\.(selections\.txt|labels\.txt|ann)")
OPENING_BYTES = 16_384


def some(names: Sequence[object], limit: int = 5) -> str:
    return ", ".join(map(str, names[:limit])) + f" and {len(names) - limit} more" * (len(names) > limit)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def opening(path: Path) -> str:
    """Enough to tell what a file is. One in the wrong encoding must be told too, so that reading it says so."""
    try:
        with path.open("rb") as file:
            start = file.read(OPENING_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror})") from None
    return re.sub("\r\n?", "\n", start.replace(b"\0", b"").decode("utf-8-sig", "ignore"))


class Contents:
    """`root` is a folder, or one table whose recordings lie around it."""

    def __init__(self, root: Path, data: DataSettings) -> None:
        self.root, self.data, self.mapped = root, data, data.headings
        self.notes: list[str] = []  # what the reader understood
        self.locator = Locator(root)
        self.recordings = self.locator.recordings if root.is_dir() else []
        if not self.recordings:
            self.locator = Locator(root_around(root / "table" if root.is_dir() else root))

    def check_readable(self) -> None:
        if closed := next((path for path in self.recordings if path.is_dir()), None):
            raise InputError(f"the folder {closed} cannot be read (no permission)")

    @cached_property
    def top_folders(self) -> set[str]:
        """The folders that could be classes: none if a recording lies outside them."""
        paths = [path.relative_to(self.root) for path in self.recordings]
        return {path.parts[0] for path in paths} if all(len(path.parts) > 1 for path in paths) else set()

    @cached_property
    def tables(self) -> dict[str, list[Path]]:
        """Text files and workbooks, by the name of the first row of `KINDS` that fits."""
        found = defaultdict(list)
        for path in self.table_files():
            text = "" if path.suffix.lower() in WORKBOOK_SUFFIXES else opening(path)
            found[next(kind for kind, fits in KINDS if fits(self, path, text))].append(path)
        return found

    def table_files(self) -> list[Path]:
        if not self.root.is_dir():
            return [self.root]
        folders = {self.root, *(path.parent for path in self.recordings)}  # some lie behind links
        for folder, below, _ in os.walk(self.root):
            below[:] = [name for name in below if not name.startswith(".") and name not in SYSTEM_FOLDERS]
            folders.update(Path(folder, name) for name in below)
        return sorted(
            folder / name
            for folder in folders
            for name in next(os.walk(folder), ("", [], []))[2]
            if name.lower().endswith(TABLE_SUFFIXES) and not name.startswith((".", "~"))
            if (folder / name).is_file()
        )

    def is_manifest_header(self, headings: set[str]) -> bool:
        return has("file", headings, self.mapped) and has("label", headings, self.mapped)

    def is_timed_header(self, headings: set[str]) -> bool:
        return has("start", headings, self.mapped) and len(headings) > 1

    def names_recordings(self, text: str, without_suffix: bool = True) -> bool:
        cells = {PureWindowsPath(cell.strip(' "')) for cell in re.split(r"[,;|\t\n]", text)}
        if any(cell.suffix.lower() in AUDIO_SUFFIXES for cell in cells):
            return True
        return without_suffix and any(folded(cell.name) in self.locator.by_name for cell in cells)

    def note_left_out(self, recordings: Sequence[Path], reason: str) -> None:
        if names := [self.locator.name_of(path) for path in recordings]:
            self.notes.append(f"left out {counted(len(names), 'recording')} {reason}: {some(names, 20)}")

    def is_near_the_top(self, path: Path) -> bool:
        folder = path.parent
        return self.root in (path, folder) or (folder.parent == self.root and bool(TABLE_FOLDER.fullmatch(folder.name)))


def is_workbook(contents: Contents, path: Path, text: str) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES and path != contents.root


def is_raven(contents: Contents, path: Path, text: str) -> bool:
    marks = {"selection", "beginfile", "beginpath", "fileoffset"}
    return bool(find_header(text, lambda headings: "begintime" in headings and not marks.isdisjoint(headings)))


def is_manifest(contents: Contents, path: Path, text: str) -> bool:
    header = find_header(text, contents.is_manifest_header) if contents.is_near_the_top(path) else None
    if header is None or path == contents.root:
        return header is not None
    rows = "\n".join(text.split("\n")[header.line :])
    # A README may spell out the columns of the real manifest.
    return contents.names_recordings(rows) if path.suffix.lower() == ".txt" else bool(rows.strip(",;|\t\n "))


def is_annotation(contents: Contents, path: Path, text: str) -> bool:
    beside_recording = bool(contents.locator.named_by(path))
    if ANNOTATION_NAME.fullmatch(path.name) or is_track(text, beside_recording):
        return True
    header = find_header(text, contents.is_timed_header)
    if header is None:
        return beside_recording and not text.strip()
    roles = {role for role in HEADINGS if has(role, set(map(heading, header.cells)), contents.mapped)}
    return bool(roles & {"label", "end", "duration"}) if beside_recording else "label" in roles and "file" not in roles


KINDS: list[tuple[str, Callable[[Contents, Path, str], bool]]] = [
    ("other", is_workbook),
    ("annotation", is_raven),
    ("manifest", is_manifest),
    ("annotation", is_annotation),
    ("other", lambda *_: True),
]
