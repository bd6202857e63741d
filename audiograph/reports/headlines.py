"""An evaluation in a few sentences, for the terminal and the top of the report."""

from collections.abc import Iterator
from typing import Any

from audiograph.datasets.contents import counted, some
from audiograph.runtime.console import duration


def headlines(figures: dict[str, Any]) -> Iterator[str]:
    if detection := figures.get("detection"):
        yield event_headline(detection)
        yield from event_notes(detection)
        if suggested := detection["suggested"]:
            yield f"suggested: {suggested['argument']}"
            yield f"  which gives an event F1 of {suggested['f1']:.1%}; {suggested['note']}"
    if figures.get("clips"):
        yield "with the sounds cut out as clips: " * bool(detection) + clip_headline(figures)


def event_headline(detection: dict[str, Any]) -> str:
    size = f"{counted(detection['events'], 'event')} in {duration(detection['seconds'])}"
    if not detection["events"]:
        text = f"{counted(detection['detected'], 'false alarm')} and {size}"
    elif detection["f1"] is None:
        text = f"event recall {detection['recall']:.1%} on {size}"
    else:
        text = "event F1 {f1:.1%} (precision {precision:.1%}, recall {recall:.1%})".format(**detection)
        text += f" on {size}; mean over classes {detection['mean_class_f1']:.1%}"
        text += f"; segment F1 {detection['segments']['f1']:.1%}"
    if (rate := detection["false_alarms_per_hour"]) is not None:
        text += f"; {rate:.1f} false alarms per hour"
    return text


def event_notes(detection: dict[str, Any]) -> Iterator[str]:
    """What the figures do not count."""
    if partial := detection["partial_recordings"]:
        yield (
            f"in {counted(partial, 'partly annotated recording')} only marked and rejected stretches count, so nothing "
            "else is a false alarm, and none counts towards the rate per hour"
        )
    elif detection["detected"] > detection["hits"]:
        yield "a detection that is not marked counts as a false alarm; if you marked only some, add data.partial=true"
    if detection["f1"] is None:
        yield "no stretch is known to lack a class, so precision cannot be measured"
    if unscored := detection["unscored"]:
        names = some([f"{name} ({count})" for name, count in unscored.items()], 8)
        yield f"detected but not scored, as the labels never name them: {names}; classes=... chooses what is scored"


def clip_headline(figures: dict[str, Any]) -> str:
    """Balanced, since a model that always names the commonest class can have a high accuracy."""
    present = [name for name, part in figures["classes"].items() if part["clips"]]
    size = counted(figures["clips"], "clip")
    if len(present) == 1:
        return f"recall {figures['accuracy']:.1%} on {size}; all are {present[0]}, so always saying so would score 100%"
    return (
        f"balanced accuracy {figures['balanced_accuracy']:.1%} over {len(present)} classes; "
        f"accuracy {figures['accuracy']:.1%} on {size}"
    )
