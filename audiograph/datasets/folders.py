"""Labels from paths: one folder per class, or a pattern in the file names."""

import re
from collections import defaultdict
from pathlib import Path

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Clip, Listing, listing_of
from audiograph.datasets.contents import WORKBOOK_SUFFIXES, Contents, opening, some
from audiograph.datasets.groups import first_bracket, grouped
from audiograph.datasets.table import find_header, heading
from audiograph.datasets.tracks import split_line
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import readable
from audiograph.runtime.text import Spellings, name_key

SPLIT_NAME = re.compile(r"(?i)train(ing)?|test(ing)?|val(id|idation)?|dev|eval(uation)?|fold[-_ ]?\d+")
NAMED_AS_LABELS = re.compile(r"(?i)label|annot|selection|manifest|truth")
DESCRIBES = re.compile(  # headings that are about a recording, and not about the sound in it
    r"site|locat|place|country|note|comment|remark|descr|date|time|record(er|ist)|device|observer|weather"
    r"|licen|author|user|credit|source|url|link|format|split|folder|md5|sha\d|hash|checksum"
)


def may_hold_labels(path: Path, contents: Contents) -> bool:
    """Whether a table that we cannot read gives recordings names other than those of their folders."""
    text, folders = opening(path), set(map(name_key, contents.top_folders))
    if NAMED_AS_LABELS.search(path.stem) and contents.names_recordings(text):
        return True
    if path.suffix.lower() == ".txt" or not (header := find_header(text, lambda headings: len(headings - {""}) > 1)):
        return False
    rows = [split_line(line, header.separator) for line in text.split("\n") if contents.names_recordings(line, False)]
    for name, cells in zip(header.cells, zip(*rows, strict=False), strict=False):
        words = {
            cell for cell in cells if re.search(r"[^\W\d_]{2}", cell) and not contents.names_recordings(cell, False)
        }
        if words and not DESCRIBES.search(heading(name)) and not folders.intersection(map(name_key, words)):
            return True
    return False


def check_folders_are_classes(contents: Contents) -> None:
    """Refuse to learn the folder names when something says that the labels are elsewhere."""
    root, escape = contents.root, "; if the folders are the classes, add data.kind=classes" * bool(contents.top_folders)
    for path in contents.tables["annotation"]:
        if NAMED_AS_LABELS.search(contents.locator.name_of(path)) or path.suffix == ".ann" or not escape:
            raise InputError(f"{path} is not named after any recording in {root}{escape}")
    for path in contents.tables["other"]:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            if NAMED_AS_LABELS.search(path.stem) or not escape:
                raise InputError(f"{path} may hold the labels, and is a workbook; save it as 'CSV UTF-8'{escape}")
        elif may_hold_labels(path, contents):
            advice = (
                "give it as data.root"
                if find_header(opening(path), contents.is_manifest_header)
                else "it has no header row with the columns file and label, "
                "so name its headings as in data.columns=file:Recording,label:Bird"
            )
            raise InputError(f"{path} may hold the labels; {advice}{escape}")
    if contents.mapped:
        raise InputError(f"no table in {root} has the columns that data.columns names")
    if len(contents.top_folders) > 1 and all(map(SPLIT_NAME.fullmatch, contents.top_folders)):
        names = some(sorted(contents.top_folders))
        raise InputError(f"{root} holds {names}, which look like splits; give one as data.root{escape}")


def list_class_folders(contents: Contents) -> Listing:
    """A subfolder of a class counts as one recording, unless it holds the whole class."""
    root = contents.root
    contents.check_readable()
    if contents.data.kind != "classes":
        check_folders_are_classes(contents)
    files = [path.relative_to(root) for path in contents.recordings]
    loose = [path for path in files if len(path.parts) < 2]
    if len(loose) == len(files):
        raise InputError(
            f"{root} holds neither class folders with recordings nor a CSV manifest or annotation files"
            + "; for labels in file names, give data.label=PATTERN" * bool(files)
        )
    if loose:
        raise InputError(f"{root / loose[0]} lies outside every class folder; move it into one, or away")
    folders = defaultdict(set)
    for path in files:
        folders[path.parts[0]].add(path.parent)
    spellings = Spellings()
    clips = []
    for path in files:
        in_subfolder = len(path.parts) > 2 and len(folders[path.parts[0]]) > 1
        labels, group = (spellings.usual(path.parts[0]),), path.parent.as_posix() * in_subfolder
        clips.append(Clip(readable(path.as_posix()), Source(root / path), labels, group))
    return listing_of(grouped(clips, contents.data.group))


def list_named_files(contents: Contents) -> Listing:
    pattern, spellings, clips = contents.data.label, Spellings(), []
    assert pattern is not None
    if not contents.root.is_dir():
        raise InputError(f"data.label takes labels from file names, so data.root should be a folder: {contents.root}")
    contents.check_readable()
    for path in contents.recordings:
        label = first_bracket(pattern.search(path.stem) or pattern.search(path.name))
        if not label or not label.strip():
            raise InputError(f"data.label={pattern.pattern} finds no label in the name of {path}")
        clips.append(Clip(readable(contents.locator.name_of(path)), Source(path), (spellings.usual(label),), ""))
    return listing_of(grouped(clips, contents.data.group))
