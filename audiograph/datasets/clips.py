"""Labelled audio as it is listed, before any is decoded."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from audiograph.audio.reading import Source
from audiograph.runtime.errors import InputError

MAX_CLASSES = 20_000


@dataclass(frozen=True)
class Clip:
    name: str
    source: Source
    labels: tuple[str, ...]
    group: str  # the recording that it is a piece of
    fold: int | None = None
    gap: bool = False  # background only because nothing is annotated there


class Event(NamedTuple):
    start: float  # seconds into the recording
    end: float
    label: str


@dataclass(frozen=True)
class Annotated:
    """A recording with the times of its events."""

    name: str
    path: Path
    events: tuple[Event, ...]
    partial: bool | None = False  # whether sounds may be missing from `events`; None if nobody said
    rejected: tuple[Event, ...] = ()  # stretches known not to hold their label
    fold: int | None = None  # if the data names one fold for all of it


class Listing(NamedTuple):
    """Clips as found, before any is decoded."""

    clips: list[Clip]
    classes: tuple[str, ...]
    recordings: tuple[Annotated, ...] = ()  # their events are among `clips` too


def listing_of(clips: list[Clip], recordings: Iterable[Annotated] = ()) -> Listing:
    classes = tuple(sorted({label for clip in clips for label in clip.labels}))
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the data has {len(classes)} classes, and the limit is {MAX_CLASSES}")
    return Listing(clips, classes, tuple(recordings))
