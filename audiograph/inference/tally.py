"""Counting a survey's rows by class and by the clock, beside the time that was recorded."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from audiograph.inference.decision import NOTHING, Prediction

HOUR = timedelta(hours=1)


class Recording(NamedTuple):
    name: str  # relative to the input
    path: Path
    began: datetime | None = None
    seconds: float = 0  # found only if an output needs it


class Tally:
    """Hours are those on each recorder's own clock."""

    def __init__(self, labels_of: Callable[[Prediction], list[str]]) -> None:
        self.labels_of = labels_of
        self.rows = self.recordings = 0
        self.seconds = 0.0
        self.counts: Counter[str] = Counter()
        self.heard_in: Counter[str] = Counter()  # recordings
        self.heard_for: dict[str, float] = defaultdict(float)  # seconds
        self.counts_by_hour: dict[datetime, Counter[str]] = defaultdict(Counter)
        self.seconds_by_hour: dict[datetime, float] = defaultdict(float)
        self.zones: set[str | None] = set()
        self.untimed: list[str] = []
        self.skipped: dict[str, str] = {}  # the cause, by name

    def counted(self, recording: Recording, rows: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the rows on, counting each in the hour in which it starts."""
        heard = set()
        for row in rows:
            self.rows += 1
            for label in self.labels_of(row) or [NOTHING]:
                heard.add(label)
                self.counts[label] += 1
                self.heard_for[label] += row.end - row.start
                if recording.began:
                    self.counts_by_hour[hour_of(recording.began + timedelta(seconds=row.start))][label] += 1
            yield row
        self.heard_in.update(heard)

    def add(self, recording: Recording) -> None:
        self.recordings += 1
        self.seconds += recording.seconds
        if recording.began is None:
            self.untimed.append(recording.name)
            return
        self.zones.add(recording.began.tzname())
        start = recording.began.replace(tzinfo=None)
        end = start + timedelta(seconds=recording.seconds)
        while start < end:
            hour = hour_of(start)
            self.seconds_by_hour[hour] += (min(end, hour + HOUR) - start).total_seconds()
            start = hour + HOUR


def hour_of(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0, tzinfo=None)
