"""Recordings with Raven selection tables, Audacity label tracks or DCASE files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from audiograph.datasets.cells import LabelReader, is_present
from audiograph.datasets.clips import Annotated, Event, Listing, listing_of
from audiograph.datasets.columns import HEADINGS, choose_columns, describe_columns
from audiograph.datasets.contents import Contents, counted, opening, some
from audiograph.datasets.events import clip_of, gap_clips
from audiograph.datasets.groups import grouped
from audiograph.datasets.locator import place
from audiograph.datasets.stretches import TIME_DIGITS, Stretch, seconds_held, stretches
from audiograph.datasets.table import Row, Table, open_table
from audiograph.datasets.tracks import open_track
from audiograph.inference.formats import FORMATS
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import readable
from audiograph.runtime.text import name_key

POINT_SECONDS = 1.0  # the extent given to a point label, around it
AUDACITY_DEFAULT_NAME = re.compile(r"(?i)labels?([ _]track)?([ _]\d+)?")


class Sheet(NamedTuple):
    """One annotation file."""

    table: Table
    columns: dict[str, int]
    rows: list[Row]


class Mark(NamedTuple):
    event: Event
    present: bool


def open_sheet(path: Path, contents: Contents) -> Sheet:
    table = open_table(path, contents.is_timed_header)
    columns = choose_columns(table, contents.mapped) if table else {}
    if table is None:
        table = open_track(path)
        columns = {role: index for index, role in enumerate(table.header) if role in HEADINGS}
    for role in ("group", "fold"):  # they belong to recordings, and so to a manifest
        if contents.mapped.get(role):
            raise InputError(f"data.columns={role}:... needs a manifest, and {path} is an annotation file")
        columns.pop(role, None)
    if table.lines and "label" not in columns:
        raise InputError(
            f"{path} has no label column; name one of {', '.join(table.header)} with data.columns=label:HEADING"
        )
    return Sheet(table, columns, table.rows(columns))


def namesakes(path: Path, contents: Contents) -> list[Path]:
    """The recordings that an annotation file could be about, by its name."""
    found = contents.locator.named_by(path)
    if not found and AUDACITY_DEFAULT_NAME.fullmatch(path.stem):  # named after the track, not the recording
        return [each for each in contents.locator.recordings if each.parent == path.parent]
    return found


def first_annotation(contents: Contents) -> Path | None:
    """An annotation file that is about a recording here."""
    for path in contents.tables["annotation"]:
        if path == contents.root or namesakes(path, contents) or contents.names_recordings(opening(path), False):
            return path
    return None


def files_of(sheet: Sheet, contents: Contents) -> list[Path]:
    """The recording of each row. Without rows, the one that the file is named after."""
    path = sheet.table.path
    if any(row.cells.get("file") for row in sheet.rows):
        return [contents.locator.locate(row, path, annotation=True) for row in sheet.rows]
    found = namesakes(path, contents)
    if len(found) > 1:
        raise InputError(f"{path} could be about {found[0]} or {found[1]}; name it after one, suffix included")
    if not found and sheet.rows:
        raise InputError(f"{path} is not named after any recording in {contents.locator.root}; rename or remove it")
    return [contents.locator.spellings.setdefault(place(file), file) for file in found] * max(1, len(sheet.rows))


def check_sequence(sheet: Sheet, files: list[Path], times: list[Stretch]) -> None:
    """In a table over several files, Raven's times run on from one file to the next."""
    table, columns = sheet.table, sheet.columns
    if "file_offset" in columns and "file" not in columns and sheet.rows:
        running = stretches(table, {"start": columns["start"]}, sheet.rows)
        origins = [overall.start - time.start for overall, time in zip(running, times, strict=True)]
        if max(origins) - min(origins) > 0.1:
            raise InputError(f"{table.path} covers several files; in Raven, add the measurement Begin File")
    if "file_offset" not in columns and "file" in columns and table.headings[columns["file"]].startswith("begin"):
        earliest: dict[Path, float] = {}
        for start, file in sorted((time.start, file) for time, file in zip(times, files, strict=True)):
            earliest.setdefault(file, start)
        pairs = list(pairwise(earliest.items()))
        if pairs and not any(seconds_held(file, start, start + 0.1) > 0.05 for (file, _), (_, start) in pairs):
            raise InputError(
                f"{table.path}: its times may run on from file to file; in Raven, add the measurement File Offset, or "
                f"if they start anew in each file, add 'data.columns=file_offset:{table.header[columns['start']]}'"
            )


def marks_of(sheet: Sheet, files: list[Path], contents: Contents, reader: LabelReader) -> Iterator[tuple[Path, Mark]]:
    times = stretches(sheet.table, sheet.columns, sheet.rows)
    check_sequence(sheet, files, times)
    # Raven repeats a selection for each view, and a spreadsheet's user labels only one of the rows.
    labelled = {(file, time) for row, file, time in zip(sheet.rows, files, times, strict=True) if row.cells["label"]}
    for row, file, (start, end) in zip(sheet.rows, files, times, strict=True):
        labels = reader.labels(row)
        if not labels and (file, (start, end)) not in labelled:
            raise row.error("the label is empty")
        if end is None or not row.cells.get("start"):
            raise row.error("an event needs a start and an end")
        if end == start:
            start, end = max(0, start - POINT_SECONDS / 2), end + POINT_SECONDS / 2
        parts = [(file, start, end)]
        if row.cells.get("end_file"):
            last = contents.locator.locate(row, sheet.table.path, "end_file", annotation=True)
            if last != file:
                held = seconds_held(file, start, end)
                parts = [(file, start, start + held), (last, 0, end - start - held)]
        for path, start, end in parts:
            times_in_file = round(start, TIME_DIGITS), round(end, TIME_DIGITS)
            yield from ((path, Mark(Event(*times_in_file, label), is_present(row))) for label in labels if end > start)


def merged(recording: Path, by_file: dict[Path, set[Mark]]) -> set[Mark]:
    """Several files may annotate one recording, but a model's guesses must not join a person's labels unseen."""
    marks = set().union(*by_file.values())
    ours = [f"{name}{kind.per_recording}" for kind in FORMATS.values() for name in (recording.name, recording.stem)]
    predicted = next((path for path in by_file if path.name in ours), None)
    if predicted and (other := next((path for path in by_file if by_file[path] != by_file[predicted]), None)):
        raise InputError(f"{predicted} is named as predictions are, and {other} says otherwise; keep one of them")
    return marks


def check_not_class_folders(contents: Contents, recordings: list[Annotated], unannotated: list[Path]) -> None:
    if contents.data.kind == "annotations" or len(contents.top_folders) < 2:
        return
    labels = {name_key(event.label) for recording in recordings for event in recording.events}
    labels.add(name_key(contents.data.background))
    if len(unannotated) > len(recordings) or labels.intersection(map(name_key, contents.top_folders)):
        raise InputError(
            f"{contents.root} has folders that may be classes, and annotation files for "
            f"{counted(len(recordings), 'recording')} such as {recordings[0].name}; "
            "add data.kind=classes or data.kind=annotations"
        )


def list_annotations(contents: Contents) -> Listing:
    data, locator = contents.data, contents.locator
    contents.check_readable()
    sheets = [open_sheet(path, contents) for path in contents.tables["annotation"]]
    reader = LabelReader(row for sheet in sheets for row in sheet.rows)
    background = reader.spellings.usual(data.background)
    locator.spellings.update((place(path), path) for path in contents.recordings)
    marks: dict[Path, dict[Path, set[Mark]]] = defaultdict(lambda: defaultdict(set))  # by recording, then by file
    for sheet in sheets:
        files = files_of(sheet, contents)
        for file in files:
            marks[file].setdefault(sheet.table.path, set())
        for file, mark in marks_of(sheet, files, contents, reader) if sheet.rows else ():
            marks[file][sheet.table.path].add(mark)
    if not marks:
        raise InputError(f"{contents.root} holds no annotation file that is about a recording")

    recordings, clips = [], []
    for path in sorted(marks):
        found = sorted(merged(path, marks[path]))
        events, rejected = (tuple(mark.event for mark in found if mark.present is kept) for kept in (True, False))
        recording = Annotated(readable(locator.name_of(path)), path, events, bool(data.partial or rejected), rejected)
        recordings.append(recording)
        clips += [clip_of(recording, *event) for event in events] + gap_clips(recording, background)
    unannotated = [path for path in locator.recordings if path not in marks] if contents.root.is_dir() else []
    check_not_class_folders(contents, recordings, unannotated)

    readings = Counter(describe_columns(sheet.table, sheet.columns) for sheet in sheets if sheet.rows)
    for reading, count in readings.items():
        contents.notes.append(f"columns of {counted(count, 'file')}: {reading}")
    if several := [locator.name_of(path) for path in sorted(marks) if len(marks[path]) > 1]:
        contents.notes.append(f"merged the annotation files of {counted(len(several), 'recording')}: {some(several)}")
    contents.note_left_out(unannotated, "with no annotation file")
    return listing_of(grouped(clips, data.group), recordings)
