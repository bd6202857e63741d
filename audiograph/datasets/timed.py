"""The windows of annotated recordings that hold events. The rest is background, or unknown, and needs no times."""

from collections.abc import Sequence

import numpy as np

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Annotated, Clip, Event
from audiograph.datasets.corpus import TimedWindow

LEAD_IN = 0.3  # of a window, before its first event


def timed_windows(recordings: Sequence[Annotated], seconds: float) -> list[tuple[Clip, TimedWindow]]:
    """Each window as a clip to decode, with its annotation."""
    found = []
    for recording in recordings:
        marked = recording.events + recording.rejected
        starts, ends = (np.array([event[side] for event in marked]) for side in (0, 1))
        covered = 0.0
        for event in sorted(marked):
            # A stretch that runs to the end of its file has no known length; its first window will do.
            while covered < (event.end if np.isfinite(event.end) else event.start + seconds / 2):
                start = max(covered - LEAD_IN * seconds, event.start - LEAD_IN * seconds, 0)
                covered = start + seconds
                inside: tuple[list[Event], list[Event]] = [], []
                for index in np.flatnonzero((starts < covered) & (ends > start)).tolist():
                    first, last, label = marked[index]
                    moved = Event(max(first - start, 0), min(last - start, seconds), label)
                    inside[index >= len(recording.events)].append(moved)
                clip = Clip(recording.name, Source(recording.path, start=start, end=covered), (), recording.name)
                complete = recording.partial is False
                found.append((clip, TimedWindow(0, recording.path, tuple(inside[0]), tuple(inside[1]), complete)))
    return found
