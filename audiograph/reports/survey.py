"""A survey's counts by class, hour and day, beside the hours recorded. It needs no matplotlib."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from audiograph.inference.decision import NOTHING, DecodeOptions
from audiograph.inference.tally import Tally
from audiograph.reports.pages import render
from audiograph.runtime.text import printable

LISTED_FILES = 200
SHORTEST_HOURS = 1 / 60  # so that one event in a period's few recorded seconds does not set the scale of shades


@dataclass
class Period:
    """One day, or one hour of all days."""

    hours: float = 0
    counts: Counter[str] = field(default_factory=Counter)

    def rate(self, label: str) -> float:
        return self.counts[label] / max(self.hours, SHORTEST_HOURS)


def periods(tally: Tally, key: Callable[[datetime], Hashable]) -> dict[Hashable, Period]:
    found: dict[Hashable, Period] = defaultdict(Period)
    for hour in sorted({*tally.seconds_by_hour, *tally.counts_by_hour}):
        found[key(hour)].hours += tally.seconds_by_hour.get(hour, 0) / 3600
        found[key(hour)].counts.update(tally.counts_by_hour.get(hour, {}))
    return dict(found)


def figure(value: float) -> str:
    """Three digits, but never an exponent, and never zero for something."""
    if 0 < value < 0.01:
        return "<0.01"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 2):.3g}"


def survey_page(tally: Tally, source: Path, checkpoint: Path, options: DecodeOptions) -> str:
    labels = [label for label, _ in tally.counts.most_common() if label != NOTHING]
    tables = {"hours": periods(tally, lambda hour: hour.hour), "days": periods(tally, datetime.date)}
    peaks = {
        name: {label: max((period.rate(label) for period in table.values()), default=0) for label in labels}
        for name, table in tables.items()
    }
    thresholds = [f"{name}:{value:g}".removeprefix(":") for name, value in (options.threshold or {}).items()]
    settings = {"classes": options.classes or (), "threshold": thresholds, "channel": filter(None, [options.channel])}
    return render(
        "survey.html",
        {"figure": figure, "printable": printable},
        title=printable("Live audio" if source.name == "-" else source.resolve().name),
        model=checkpoint.name,
        settings=[f"{key}={text}" for key, values in settings.items() if (text := ",".join(map(str, values)))],
        unit=options.mode,
        tally=tally,
        labels=labels,
        total=sum(tally.counts[label] for label in labels),
        zones=sorted(zone or "no stated zone" for zone in tally.zones),
        peaks=peaks,
        listed=LISTED_FILES,
        **tables,
    )
