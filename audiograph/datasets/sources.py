"""Joining a recipe's `sources` into one listing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.config.recipe import Recipe
from audiograph.config.sources import SourceSettings
from audiograph.datasets.clips import Annotated, Clip, Event, Listing
from audiograph.datasets.listing import data_root, list_clips
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.files import readable
from audiograph.runtime.text import Spellings, name_key


class Material(NamedTuple):
    listing: Listing
    weights: dict[str, float]  # by clip name, where not 1; a clip of weight 0 is only ever a background
    rooms: list[Path]


def list_material(recipe: Recipe) -> Material:
    if not recipe.sources:
        return Material(list_clips(recipe.data), {}, [])
    parts: list[Listing] = []
    weights: dict[str, float] = {}
    rooms, spellings = [], Spellings()
    for name, source in recipe.sources.items():
        root = source_root(recipe, name)
        if source.role == "rooms":
            rooms += recordings_in(root, name)
            continue
        parts.append(list_source(recipe, name, root, spellings))
        weights |= {clip.name: source.weight * (source.role != "backgrounds") for clip in parts[-1].clips}
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    if not classes:
        raise InputError("no source has labelled sounds; give one the role `sounds`")
    background = tuple(name for name in classes if name_key(name) == name_key(recipe.data.background))
    clips = [replace(clip, labels=clip.labels or background) for clip in with_common_folds(parts)]
    return Material(Listing(clips, classes, sum((part.recordings for part in parts), ())), weights, rooms)


def source_root(recipe: Recipe, name: str) -> Path:
    root = (data_root(recipe.data) / (recipe.sources[name].root or name)).absolute()
    if not root.exists():
        raise InputError(f"source {name} should be at {root}; put it there, or give sources.{name}.root=DIR")
    return root


def recordings_in(root: Path, name: str) -> list[Path]:
    if not (found := list(find_recordings(root))):
        raise InputError(f"source {name} holds no audio files at {root}")
    return found


def list_source(recipe: Recipe, name: str, root: Path, spellings: Spellings) -> Listing:
    source = recipe.sources[name]
    if source.role != "sounds" and not source.skip and root.is_dir() and not any(root.glob("*.csv")):
        paths = recordings_in(root, name)  # sounds that need no labels need no class folders either
        names = [readable(path.relative_to(root).as_posix()) for path in paths]
        listing = Listing([Clip(file, Source(path), (), file) for file, path in zip(names, paths, strict=True)], ())
    else:
        listing = list_clips(recipe.data.model_copy(update={"root": root, "kind": source.kind}))
    mapped = {old: spellings.usual(new) for old, new in label_map(name, source, listing.classes).items()}
    skipped = {name_key(label) for label in source.skip}

    def events(found: Sequence[Event]) -> tuple[Event, ...]:
        return tuple(event._replace(label=mapped[event.label]) for event in found if event.label in mapped)

    clips = [
        replace(
            clip,
            name=f"{name}/{clip.name}",
            labels=tuple(sorted({mapped[label] for label in clip.labels if label in mapped})),
            group=f"{name}/{clip.group}",
        )
        for clip in listing.clips
        if skipped.isdisjoint(map(name_key, clip.labels))
    ]
    recordings: list[Annotated] = [
        replace(recording, events=events(recording.events), rejected=events(recording.rejected))
        for recording in listing.recordings
        if skipped.isdisjoint(name_key(event.label) for event in recording.events)
    ]
    return Listing(clips, tuple(mapped.values()), tuple(recordings))


def label_map(name: str, source: SourceSettings, classes: Sequence[str]) -> dict[str, str]:
    """The source's classes that stay classes, each with its new name."""
    renamed = dict(pair.split(":") for pair in source.rename)
    known = {name_key(label) for label in classes}
    for label in (*renamed, *source.negatives, *source.skip):
        if name_key(label) not in known:
            raise InputError(f"source {name} has no class called {label}{did_you_mean(label, classes)}")
    renamed = {name_key(old): new for old, new in renamed.items()}
    dropped = {name_key(label) for label in (*source.negatives, *source.skip)}
    kept = [label for label in classes if source.role == "sounds" and name_key(label) not in dropped]
    return {label: renamed.get(name_key(label), label) for label in kept}


def with_common_folds(parts: Sequence[Listing]) -> list[Clip]:
    """The first source that names folds sets them. Other sources' folds, or else groups, are dealt out among those."""
    named = [sorted({clip.fold for clip in part.clips if clip.fold is not None}) for part in parts]
    folds = next(filter(None, named), None)
    if folds is None:
        return [clip for part in parts for clip in part.clips]
    clips = []
    for part, own in zip(parts, named, strict=True):
        dealt: dict[str, int] = {}
        groups_of_class: dict[tuple[str, ...], int] = defaultdict(int)
        for clip in part.clips:
            if clip.fold is None and clip.group not in dealt:
                dealt[clip.group] = groups_of_class[clip.labels]
                groups_of_class[clip.labels] += 1
            place = (
                dealt[clip.group] if clip.fold is None else (folds if set(own) <= set(folds) else own).index(clip.fold)
            )
            clips.append(replace(clip, fold=folds[place % len(folds)]))
    return clips
