"""Which clips belong to one recording, and so to one fold."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from audiograph.datasets.clips import Clip


def first_bracket(match: re.Match[str] | None) -> str | None:
    return match and match[min(1, match.re.groups)]


def grouped(clips: Sequence[Clip], pieces: re.Pattern[str]) -> list[Clip]:
    """Join clips that share a `group` (which may be empty), a file, or a name such as `barn` in `barn_part3.wav`.

    The rules combine: a clip that two of them apply to ties both groups together.
    """
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    def keys(clip: Clip) -> list[str]:
        path = clip.source.audio
        assert isinstance(path, Path)
        return [key for key in (clip.group, first_bracket(pieces.match(path.stem)), str(path)) if key]

    links = [keys(clip) for clip in clips]
    for first, *others in links:
        for other in others:
            parent[root(other)] = root(first)
    names: dict[str, str] = {}
    return [replace(clip, group=names.setdefault(root(key), key)) for clip, (key, *_) in zip(clips, links, strict=True)]
