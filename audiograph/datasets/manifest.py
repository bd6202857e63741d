"""A CSV manifest: file, label, and optionally fold, group, start and end."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.datasets.clips import Clip, Listing, listing_of
from audiograph.datasets.folders import recording_of
from audiograph.datasets.table import Row, read_table
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import Spellings, clean_name, name_key

COLUMNS = {
    "file": ("file", "filename", "filepath", "path", "slicefilename", "fname", "audio"),
    "label": ("label", "labels", "class", "classname", "category", "species"),
    "fold": ("fold",),
    "group": ("group", "recording", "fsid", "srcfile"),
    "start": ("start", "starttime", "starts", "begin", "begintime", "onset"),
    "end": ("end", "endtime", "ends", "offset"),
    "slice": ("slicefilename",),  # UrbanSound8K, whose times refer to the uncut recording
}
TABLE_FOLDERS = (".", "meta", "metadata")
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:[eE][-+]?\d\d?)?|\.\d+)(?:\s*s)?")


def find_manifest(root: Path) -> Path | None:
    """The one table with file and label columns in `root`, `root/meta` or `root/metadata`."""
    folders = [root / name for name in TABLE_FOLDERS if (root / name).is_dir()]
    tables = [
        path
        for folder in folders
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".csv", ".tsv") and not path.name.startswith((".", "~"))
    ]
    manifests = [path for path in tables if is_manifest(path)]
    if len(manifests) > 1:
        raise InputError(f"{root} holds {manifests[0].name} and {manifests[1].name}; give one as data.root")
    return manifests[0] if manifests else None


def is_manifest(path: Path) -> bool:
    """Notes and this program's own predictions may lie beside the class folders."""
    with path.open("rb") as file:
        opening = file.read(4096).replace(b"\0", b"").lower()
    return b"label,confidence" not in opening and all(
        any(name.encode() in opening for name in COLUMNS[column]) for column in ("file", "label")
    )


class Locator:
    """Finds the file that a cell names: by its path, or else by its name alone if that is unique."""

    def __init__(self, manifest: Path) -> None:
        self.beside = manifest.parent
        self.root = self.beside.absolute().parent if self.beside.absolute().name in TABLE_FOLDERS else self.beside

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in find_recordings(self.root):
            for name in (path.name, path.stem):
                found[clean_name(name).casefold()].append(path)
        return found

    def locate(self, row: Row) -> Path:
        cell = row.cells["file"].replace("\\", "/")
        for folder in (self.beside, self.root, self.root / "audio"):
            if (folder / cell).is_file():
                return folder / cell
        ending = f"/{clean_name(cell).casefold().removeprefix('./')}"
        matches = [
            path
            for path in self.by_name.get(clean_name(PureWindowsPath(cell).name).casefold(), [])
            if "/" not in cell or f"/{clean_name(path.as_posix())}".casefold().endswith(ending)
        ]
        if len(matches) != 1:
            raise row.error(f"{cell} " + (f"could be {matches[0]} or {matches[1]}" if matches else "does not exist"))
        return matches[0]


def seconds(row: Row, column: str) -> float | None:
    cell = row.cells.get(column, "")
    if not cell or "slice" in row.cells:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise row.error(f"{column} {cell} is ambiguous; write {cell.replace(',', '.')} or {cell.replace(',', '')}")
    match = TIME.fullmatch(cell.replace(",", "" if "." in cell.partition(",")[2] else "."))
    if not match:
        raise row.error(f"{column} should be seconds or h:mm:ss, not {cell!r}")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3])


def split_labels(cell: str, single: set[str]) -> list[str]:
    """Semicolons and bars always separate labels; commas only between names that also stand alone."""
    labels: list[str] = []
    for part in re.split(r"[;|]", cell):
        pieces = part.split(",")
        labels += pieces if all(name_key(piece) in single for piece in pieces) else [part]
    return [label for label in labels if label.strip()]


def list_manifest(path: Path, pieces: re.Pattern[str]) -> Listing:
    rows = read_table(path, COLUMNS, required=("file", "label"))
    if not rows:
        raise InputError(f"{path} lists no clips")
    locator, spellings = Locator(path), Spellings()
    single = {name_key(part) for row in rows for part in re.split(r"[;|]", row.cells["label"])}
    has_folds = any(row.cells.get("fold") for row in rows)
    clips: dict[Source, Clip] = {}
    for row in rows:
        labels = {spellings.usual(label) for label in split_labels(row.cells["label"], single)}
        if not labels or not row.cells["file"]:
            raise row.error(f"the {'file' if labels else 'label'} is empty")
        file = locator.locate(row)
        source = Source(file, start=seconds(row, "start") or 0, end=seconds(row, "end"))
        name = row.cells["file"].replace("\\", "/")
        if source.start or source.end is not None:
            if source.end is not None and source.end <= source.start:
                raise row.error(f"end ({source.end:g}) should come after start ({source.start:g})")
            name += f"#t={source.start:.10g}" + (f",{source.end:.10g}" if source.end else "")
        group = name_key(row.cells.get("group", "")) or recording_of(file, pieces) or str(file)
        fold = row.whole_number("fold") if has_folds else None
        clip = clips.get(source, Clip(name, source, (), group, fold))  # a repeated clip gains labels
        if clip.fold != fold:
            raise row.error(f"{name} is in both fold {clip.fold} and fold {fold}")
        clips[source] = replace(clip, labels=tuple(sorted(labels.union(clip.labels))))
    return listing_of(list(clips.values()))
