"""Labels from paths: one folder per class, or a pattern in the file names."""

import re
from collections import defaultdict

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Clip, Listing, listing_of
from audiograph.datasets.contents import WORKBOOK_SUFFIXES, Contents, opening, some
from audiograph.datasets.groups import first_bracket, grouped
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import readable
from audiograph.runtime.text import Spellings

SPLIT_NAME = re.compile(r"(?i)train(ing)?|test(ing)?|val(id|idation)?|dev|eval(uation)?|fold[-_ ]?\d+")
NAMED_AS_LABELS = re.compile(r"(?i)label|annot|manifest|truth")


def check_folders_are_classes(contents: Contents) -> None:
    """Refuse to learn the folder names when something says that the labels are elsewhere."""
    root, escape = contents.root, "if the folders are the classes, add data.kind=classes"
    for path in contents.tables["other"]:
        if not contents.is_near_the_top(path):
            continue
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            if NAMED_AS_LABELS.search(path.stem) or not contents.top_folders:
                raise InputError(f"{path} may hold the labels; save it as 'CSV UTF-8', or {escape}")
        elif (NAMED_AS_LABELS.search(path.stem) or not contents.top_folders) and contents.names_recordings(
            opening(path)
        ):
            raise InputError(
                f"{path} has no header row with the columns file and label; "
                f"name its headings as in data.columns=file:Recording,label:Bird, or {escape}"
            )
    if contents.mapped:
        raise InputError(f"no table in {root} has the columns that data.columns names")
    if len(contents.top_folders) > 1 and all(map(SPLIT_NAME.fullmatch, contents.top_folders)):
        names = some(sorted(contents.top_folders))
        raise InputError(f"{root} holds {names}, which look like splits; give one as data.root, or {escape}")


def list_class_folders(contents: Contents) -> Listing:
    """A subfolder of a class counts as one recording, unless it holds the whole class."""
    root = contents.root
    if contents.data.kind != "classes":
        check_folders_are_classes(contents)
    files = [path.relative_to(root) for path in contents.recordings]
    loose = [path for path in files if len(path.parts) < 2]
    if len(loose) == len(files):
        stray = [path.name for path in contents.tables["annotation"]]
        raise InputError(
            f"{root} holds neither class folders with recordings nor a CSV manifest, and "
            + (f"no recording is named like {some(stray)}" if stray else "no annotation files")
            + "; for labels in file names, give data.label=PATTERN" * bool(files and not stray)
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
    for path in contents.recordings:
        label = first_bracket(pattern.search(path.stem) or pattern.search(path.name))
        if not label or not label.strip():
            raise InputError(f"data.label={pattern.pattern} finds no label in the name of {path}")
        clips.append(Clip(readable(contents.locator.name_of(path)), Source(path), (spellings.usual(label),), ""))
    return listing_of(grouped(clips, contents.data.group))
