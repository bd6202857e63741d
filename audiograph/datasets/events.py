"""From a recording's events to clips: the events themselves, and the background between them."""

from collections.abc import Iterator

from audiograph.audio.reading import Source
from audiograph.datasets.clips import Annotated, Clip
from audiograph.datasets.stretches import Stretch, seconds_held, stretch_name

MIN_GAP_SECONDS = 1.0
SLACK_SECONDS = 0.001  # times are rounded to samples


def clip_of(recording: Annotated, start: float, end: float | None, label: str, gap: bool = False) -> Clip:
    name, source = stretch_name(recording.name, start, end), Source(recording.path, start=start, end=end)
    return Clip(name, source, (label,), "", recording.fold, gap)


def gaps(recording: Annotated) -> Iterator[Stretch]:
    reached = 0.0
    for event in sorted(recording.events):
        if event.start - reached > MIN_GAP_SECONDS - SLACK_SECONDS:
            yield Stretch(reached, event.start)
        reached = max(reached, event.end)
    if (
        not reached
        or seconds_held(recording.path, reached, reached + MIN_GAP_SECONDS) > MIN_GAP_SECONDS - SLACK_SECONDS
    ):
        yield Stretch(reached, None)


def gap_clips(recording: Annotated, background: str) -> list[Clip]:
    """The rest of a recording is background only if its events are known to be all there are."""
    if recording.partial is not False:
        return []
    return [clip_of(recording, *gap, background, gap=True) for gap in gaps(recording)]
