"""Matching one class's detections with its true events, by onset and by 1 s segment, in constant memory."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from audiograph.datasets.clips import Event

SLACK_SECONDS = 1e-6  # times are sums of steps, so 3 may arrive as 3.0000001
FOREVER = 1e9  # the end of a stretch that runs to the end of its file


class Cover:
    """The union of some stretches."""

    def __init__(self, stretches: Iterable[tuple[float, float]]) -> None:
        self.starts, self.ends = [-FOREVER], [-FOREVER]
        for start, end in sorted(stretches):
            if start > self.ends[-1]:
                self.starts.append(start)
                self.ends.append(start)
            self.ends[-1] = max(self.ends[-1], min(end, FOREVER))
        self.before = [0, *accumulate(end - start for start, end in zip(self.starts, self.ends, strict=True))]

    def until(self, time: float) -> float:
        index = bisect_right(self.starts, time) - 1
        return self.before[index] + (min(time, self.ends[index]) - self.starts[index])

    def between(self, start: float, end: float) -> float:
        return self.until(end) - self.until(start)


def segments_of(start: float, end: float) -> tuple[int, int]:
    """The whole seconds that a stretch touches: the first, and the one after the last."""
    return math.floor(start + SLACK_SECONDS), math.ceil(min(end, FOREVER) - SLACK_SECONDS)


class Reference:
    """What is known of one class in one recording. Unless `rejected` is None, only those and the `events` count."""

    def __init__(self, events: Sequence[Event], rejected: Sequence[Event] | None) -> None:
        self.events = sorted(events)
        self.onsets = [event.start for event in self.events]
        self.segments = Cover(segments_of(*event[:2]) for event in events)
        known = [(0.0, FOREVER)] if rejected is None else [event[:2] for event in (*events, *rejected)]
        self.known, self.known_segments = Cover(known), Cover(segments_of(*stretch) for stretch in known)


class Matcher:
    """Counts one class's detections as they arrive in order of start. Pairing from the left gives the most hits."""

    def __init__(self, reference: Reference, collar: float) -> None:
        self.reference, self.collar = reference, collar + SLACK_SECONDS
        self.matched: list[int] = []  # indices of true events
        self.next_true = self.next_segment = self.found = 0
        self.onset_errors = self.segment_hits = self.segments_found = 0.0

    def add(self, start: float, end: float) -> bool:
        """Whether the detection is a false alarm."""
        reference, onsets = self.reference, self.reference.onsets
        self.next_true = bisect_right(onsets, start - self.collar, self.next_true)
        if hit := self.next_true < len(onsets) and onsets[self.next_true] <= start + self.collar:
            self.onset_errors += abs(onsets[self.next_true] - start)
            self.matched.append(self.next_true)
            self.next_true += 1
        elif reference.known.between(start, end) <= SLACK_SECONDS < end - start:
            return False
        self.found += 1
        first, after = (max(edge, self.next_segment) for edge in segments_of(start, end))
        self.segment_hits += reference.segments.between(first, after)
        self.segments_found += reference.known_segments.between(first, after)
        self.next_segment = after
        return not hit
