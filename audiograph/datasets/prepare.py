"""From a listing of clips to a corpus that is ready to train on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from audiograph.config.recipe import DataSettings
from audiograph.datasets.cache import Entry, cached_frames
from audiograph.datasets.corpus import Clip, Corpus, Listing, Split, target_matrix
from audiograph.datasets.folds import choose_folds, given_splits, grouped_splits
from audiograph.datasets.listing import LAYOUTS, data_root
from audiograph.models.classifier import AudioClassifier
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import digest


def prepare_audio(
    data: DataSettings,
    listing: Listing,
    folds: Sequence[int] | None,
    frontend_key: Any,
    make_model: Callable[[], AudioClassifier],
) -> Corpus:
    clips, classes = listing
    # Splitting before decoding finds a wrong fold or a small class at once.
    choose_folds(folds, list(split(clips, [clip.group for clip in clips], classes, data.splits)))
    place = (data.kind, data_root(data).resolve())
    store, entries = cached_frames(clips, place, frontend_key, make_model)
    skipped = [f"{clip.name}: {entry.error}" for clip, entry in zip(clips, entries, strict=True) if entry.error]
    if skipped and not LAYOUTS[data.kind].may_skip:
        raise InputError(f"{skipped[0]}; the official folds need every clip")
    for message in skipped:
        say(f"skipped {message}")
    clips = [clip for clip, entry in zip(clips, entries, strict=True) if not entry.error]
    entries = [entry for entry in entries if not entry.error]
    if not clips:
        raise InputError("none of the clips can be read")
    groups = join_copies(clips, entries)
    return Corpus(
        names=[clip.name for clip in clips],
        groups=groups,
        classes=classes,
        targets=target_matrix([clip.labels for clip in clips], classes),
        splits=split(clips, groups, classes, data.splits),
        store=store,
        owners=np.repeat(np.arange(len(clips)), [len(entry.audible) for entry in entries]),
        audible=np.concatenate([entry.audible for entry in entries]),
        digest=digest(
            [(clip.name, clip.labels, clip.fold, entry.content) for clip, entry in zip(clips, entries, strict=True)],
            groups,
        ),
        clips=clips,
        skipped=skipped,
    )


def split(clips: Sequence[Clip], groups: Sequence[str], classes: Sequence[str], count: int) -> dict[int, Split]:
    targets = target_matrix([clip.labels for clip in clips], classes)
    if clips[0].fold is None:
        return grouped_splits(targets, groups, classes, count)
    return given_splits(np.array([clip.fold for clip in clips]), targets, classes)


def join_copies(clips: Sequence[Clip], entries: Sequence[Entry]) -> list[str]:
    """Group names under which clips of one group, of one file or with identical sound fall together."""
    parent = list(range(len(clips)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = index = parent[parent[index]]
        return index

    first: dict[tuple[str, Any], int] = {}
    for index, (clip, entry) in enumerate(zip(clips, entries, strict=True)):
        links = [("group", clip.group), ("file", clip.source.audio)]
        for link in links + [("sound", entry.content)] * any(entry.audible):
            low, high = sorted((root(first.setdefault(link, index)), root(index)))
            parent[high] = low
    return [clips[root(index)].name for index in range(len(clips))]
