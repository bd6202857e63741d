"""A CSV manifest: file, label, and optionally times, group, fold and verdict."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from audiograph.audio.reading import Source
from audiograph.config.data import DataSettings
from audiograph.datasets.cells import LabelReader, is_present
from audiograph.datasets.clips import Annotated, Clip, Event, Listing, listing_of
from audiograph.datasets.columns import choose_columns, describe_columns
from audiograph.datasets.contents import Contents
from audiograph.datasets.events import gap_clips
from audiograph.datasets.groups import grouped
from audiograph.datasets.locator import place
from audiograph.datasets.stretches import Stretch, seconds_held, stretch_name, stretches
from audiograph.datasets.table import Row, Table, open_table
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import name_key


class Entry(NamedTuple):
    """One row, understood."""

    row: Row
    name: str
    file: Path
    stretch: Stretch
    labels: list[str]
    present: bool
    fold: int | None

    @property
    def is_timed(self) -> bool:
        return self.stretch != (0, None)

    def events(self) -> list[Event]:
        start, end = self.stretch
        end = start + seconds_held(self.file, start, None) if end is None else end
        return [Event(start, end, label) for label in self.labels if end > start]


def only_manifest(contents: Contents) -> Path | None:
    manifests = contents.tables["manifest"]
    if len(manifests) > 1:
        raise InputError(f"{contents.root} holds {manifests[0].name} and {manifests[1].name}; give one as data.root")
    return manifests[0] if manifests else None


def read_entries(table: Table, columns: dict[str, int], contents: Contents) -> Iterator[Entry]:
    rows = table.rows(columns)
    reader, background = LabelReader(rows), contents.data.background
    if contents.data.partial is False:
        reader.spellings.usual(background)
    has_folds = any(row.cells.get("fold") for row in rows)
    is_dcase = table.headings[columns["label"]].startswith("eventlabel")
    for row, stretch in zip(rows, stretches(table, columns, rows), strict=True):
        name, file = row.cells["file"].replace("\\", "/"), contents.locator.locate(row, table.path)
        labels = reader.labels(row)
        if not labels and not (is_dcase and stretch == (0, None)):  # DCASE's row for a file without events
            raise row.error(f"the label is empty; write {background} if there is nothing to hear")
        if stretch.end == stretch.start:
            raise row.error(f"end ({stretch.end:g}) should come after start ({stretch.start:g})")
        fold = row.whole_number("fold") if has_folds else None
        yield Entry(row, name, file, stretch, labels or [reader.spellings.usual(background)], is_present(row), fold)


def clips_of(entries: list[Entry]) -> list[Clip]:
    clips: dict[tuple[Path, Stretch], Clip] = {}
    for entry in (entry for entry in entries if entry.present):
        (start, end), group = entry.stretch, name_key(entry.row.cells.get("group", ""))
        new = Clip(
            stretch_name(entry.name, start, end), Source(entry.file, start=start, end=end), (), group, entry.fold
        )
        clip = clips.get((entry.file, entry.stretch), new)  # a repeated clip gains labels
        if clip.fold != entry.fold:
            raise entry.row.error(f"{new.name} is in both fold {clip.fold} and fold {entry.fold}")
        clips[entry.file, entry.stretch] = replace(clip, labels=tuple(sorted({*entry.labels, *clip.labels})))
    for entry in (entry for entry in entries if not entry.present):
        if (same := clips.get((entry.file, entry.stretch))) and (both := set(same.labels) & set(entry.labels)):
            raise entry.row.error(f"{min(both)} is both present and absent in {same.name}")
    return list(clips.values())


def recording_of(entries: list[Entry], data: DataSettings) -> Annotated | None:
    """What the rows of one file say about times. None if they only name sounds that are somewhere in it."""
    events = {event for entry in entries if entry.present and entry.is_timed for event in entry.events()}
    rejected = {event for entry in entries if not entry.present for event in entry.events()}
    untimed = {name_key(label) for entry in entries if entry.present and not entry.is_timed for label in entry.labels}
    untimed -= {name_key(data.background), *(name_key(event.label) for event in events)}
    if untimed and not events and not rejected:
        return None
    first, folds = entries[0], {entry.fold for entry in entries}
    partial = True if untimed or not all(entry.present for entry in entries) else data.partial
    fold = first.fold if len(folds) == 1 else None
    return Annotated(first.name, first.file, tuple(sorted(events)), partial, tuple(sorted(rejected)), fold)


def list_manifest(contents: Contents) -> Listing:
    data, path = contents.data, only_manifest(contents) or contents.root
    table = open_table(path, contents.is_manifest_header)
    columns = choose_columns(table, contents.mapped) if table else {}
    if table is None or not {"file", "label"} <= columns.keys():
        raise InputError(
            f"{path} has no header row with the columns file and label; "
            "name other headings as in data.columns=file:Recording,label:Bird"
        )
    if "confidence" in table.headings and "verdict" not in columns and len(contents.top_folders) > 1:
        raise InputError(
            f"{path} looks like predictions, and the folders beside it like classes; "
            "give the table as data.root to use it, or add data.kind=classes"
        )
    entries = list(read_entries(table, columns, contents))
    clips = clips_of(entries)
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    recordings = []
    if any(entry.is_timed or not entry.present for entry in entries):
        recordings = [recording for rows in by_file.values() if (recording := recording_of(rows, data))]
    for recording in (recording for recording in recordings if recording.events):  # the others are clips already
        gaps = gap_clips(recording, data.background)
        if gaps and recording.fold is None and entries[0].fold is not None:
            raise InputError(f"{path}: {recording.name} lies in several folds, so its background would lie in none")
        clips += gaps

    contents.notes.append(f"columns of {path.name}: {describe_columns(table, columns)}")
    unlisted = [file for file in contents.recordings if file not in by_file]
    contents.note_left_out([file for file in unlisted if place(file) not in contents.locator.spellings], "not listed")
    return listing_of(grouped(clips, data.group), recordings)
