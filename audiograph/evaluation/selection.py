"""Which classes and stretches of labelled data an evaluation counts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from audiograph.datasets.clips import Annotated, Clip, Event, Listing
from audiograph.datasets.contents import counted, some
from audiograph.datasets.listing import clips_for_model, recordings_for_model
from audiograph.inference.decision import DecisionRule
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import name_key


def only_classes(listing: Listing, wanted: Sequence[str] | None, background: str) -> Listing:
    """Without the labels of other classes, which the model then need not know."""
    if wanted is None:
        return listing
    keys = {name_key(name) for name in (*wanted, background)}

    def kept(events: Sequence[Event]) -> tuple[Event, ...]:
        return tuple(event for event in events if name_key(event.label) in keys)

    clips = [
        replace(clip, labels=labels)
        for clip in listing.clips
        if (labels := tuple(label for label in clip.labels if name_key(label) in keys))
    ]
    if not clips:
        raise InputError(f"the data has no label among classes={','.join(wanted)}; it has {some(listing.classes)}")
    recordings = tuple(
        replace(each, events=kept(each.events), rejected=kept(each.rejected)) for each in listing.recordings
    )
    return Listing(clips, tuple(name for name in listing.classes if name_key(name) in keys), recordings)


def select(
    listing: Listing, classes: Sequence[str], mode: str | None, folds: Sequence[int] | None, background: str
) -> tuple[list[Clip], list[Annotated]]:
    """What to score by clip and by event. With no `mode`, timed labels are scored in each way that they allow."""
    if mode == "events":
        if not has_times(listing) and len(listing.recordings) < len(listing.clips):
            raise InputError("mode=events needs times: annotation files, or a manifest with start and end")
        return [], recordings_to_score(listing, classes, folds, background)
    if mode == "clips" or not has_times(listing):
        return clips_for_model(listing, classes, folds), []
    try:
        recordings = recordings_to_score(listing, classes, folds, background)
    except InputError as error:  # such as folds that divide a recording
        clips = clips_for_model(listing, classes, folds)
        say(f"only clips are scored, which says little about finding events: {error}")
        return clips, []
    try:
        return clips_for_model(listing, classes, folds), recordings
    except InputError as error:  # such as clips of background, for which the model has no class
        say(f"only events are scored: {error}")
        return [], recordings


def has_times(listing: Listing) -> bool:
    """A manifest of whole files has recordings too: its background files."""
    return any(each.events or each.rejected for each in listing.recordings) or any(clip.gap for clip in listing.clips)


def annotated_classes(listing: Listing, rule: DecisionRule) -> np.ndarray:
    """The classes (C,) to score by event: those asked for, else those that the annotation names, else all.

    Someone who marked only owls has not said that it never rained.
    """
    named = {name_key(event.label) for each in listing.recordings for event in each.events + each.rejected}
    annotated = np.array([name_key(name) in named for name in rule.classes]) & rule.is_event
    return annotated if annotated.any() and not rule.options.classes else rule.wanted & rule.is_event


def recordings_to_score(
    listing: Listing, classes: Sequence[str], folds: Sequence[int] | None, background: str
) -> list[Annotated]:
    """In a partly annotated recording, a stretch that is marked as background rejects every class."""
    recordings = recordings_for_model(listing, classes, folds, background)
    if not recordings:
        raise InputError("no recording in these folds has times")
    timed, quiet, untimed = {each.path for each in listing.recordings}, defaultdict(list), set()
    for clip in listing.clips:
        if (path := clip.source.audio) not in timed:
            untimed.add(path)
        elif list(map(name_key, clip.labels)) == [name_key(background)]:
            quiet[path].append((clip.source.start, clip.source.end or np.inf))
    if untimed:
        say(f"not scored by event: {counted(len(untimed), 'recording')} whose labels have no times")
    return [
        replace(each, rejected=(*each.rejected, *(Event(*at, name) for at in quiet[each.path] for name in classes)))
        if each.partial
        else each
        for each in recordings
    ]
