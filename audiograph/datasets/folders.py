"""One folder per class."""

import re
from collections import defaultdict
from pathlib import Path

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.datasets.clips import Clip, Listing, listing_of
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import readable
from audiograph.runtime.text import Spellings


def recording_of(path: Path, pieces: re.Pattern[str]) -> str | None:
    """The recording that a file such as `barn_part3.wav` is a piece of."""
    match = pieces.match(path.stem)
    return match and match[min(1, pieces.groups)]


def list_class_folders(root: Path, pieces: re.Pattern[str]) -> Listing:
    """A subfolder of a class counts as one recording, unless it holds the whole class."""
    files = [path.relative_to(root) for path in find_recordings(root)]
    loose = [path for path in files if len(path.parts) < 2]
    if len(loose) == len(files):
        raise InputError(f"{root} holds neither class folders with recordings nor a CSV manifest")
    if loose:
        raise InputError(f"{root / loose[0]} lies outside every class folder; move it into one, or away")
    folders = defaultdict(set)
    for path in files:
        folders[path.parts[0]].add(path.parent)
    spellings = Spellings()
    clips = []
    for path in files:
        in_subfolder = len(path.parts) > 2 and len(folders[path.parts[0]]) > 1
        group = recording_of(path, pieces) or (path.parent if in_subfolder else path).as_posix()
        labels = (spellings.usual(path.parts[0]),)
        clips.append(Clip(readable(path.as_posix()), Source(root / path), labels, group))
    return listing_of(clips)
