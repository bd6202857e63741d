"""The ledger as the page shows it: single claims, counts by class and over time, and precision."""

import math
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from audiograph.inference.clock import PIECE, time_in_name
from audiograph.reviewing.detections import Claim
from audiograph.reviewing.ledger import OPEN, RIGHT, STATE_NAMES, Ledger, Selection, state_of
from audiograph.reviewing.precision import BANDS, band_of, precision, suggested_threshold

BINS, PAGE_ROWS = 60, 25
Json = dict[str, Any]


def describe(ledger: Ledger, claim: Claim) -> Json:
    decision, confidence = ledger.store.decisions.get(claim), ledger.confidence(claim)
    return {
        "claim": claim._asdict(),
        "row": ledger.index.get(claim),
        "detected": ledger.index.get(claim, ledger.detected) < ledger.detected,
        "confidence": None if math.isnan(confidence) else confidence,
        "decision": decision and decision._asdict(),
        "state": STATE_NAMES[state_of(claim, decision)],
    }


def totals(ledger: Ledger) -> Json:
    decided = ledger.rows["state"] != OPEN
    return {
        "detections": ledger.detected,
        "reviewed": int(decided[: ledger.detected].sum()),
        "added": int(decided[ledger.detected :].sum()),
    }


class TimeAxis(NamedTuple):
    """Clock time if every file's name gives one, or else the files end to end, each up to its last detection."""

    offsets: np.ndarray  # (files,) seconds
    seconds: float
    first: str
    last: str
    kind: str


def time_axis(ledger: Ledger) -> TimeAxis:
    names, lengths = list(ledger.files), np.zeros(len(ledger.files))
    np.maximum.at(lengths, ledger.rows["file"], ledger.rows["end"])
    times: list[datetime] = []
    for name in names:
        if PIECE.search(stem := PurePosixPath(name).stem) or not (time := time_in_name(stem)):
            break
        times.append(time)
    if names and len(times) == len(names):
        first = min(times)
        offsets = np.array([(time - first).total_seconds() for time in times])
        last = first + timedelta(seconds=(seconds := float((offsets + lengths).max())))
        return TimeAxis(offsets, seconds, f"{first:%Y-%m-%d %H:%M}", f"{last:%Y-%m-%d %H:%M}", "clock")
    ranks = ledger.file_ranks()
    ordered, seconds = lengths[np.argsort(ranks)], float(lengths.sum())
    offsets = (ordered.cumsum() - ordered)[ranks]
    if len(names) == 1:
        return TimeAxis(offsets, seconds, "0:00:00", str(timedelta(seconds=round(seconds))), "file")
    return TimeAxis(offsets, seconds, min(names, default=""), max(names, default=""), "files")


def overview(ledger: Ledger, selection: Selection, axis: TimeAxis) -> Json:
    """The classes follow only the filters on file and confidence, so that they show progress and stay to be chosen."""
    rows, chosen = ledger.rows[ledger.matching(selection)], ledger.select(selection)
    bins = np.minimum((axis.offsets[rows["file"]] + rows["start"]) / (axis.seconds or 1) * BINS, BINS - 1).astype(int)
    counts = np.bincount(rows["label"] * BINS + bins, minlength=len(ledger.labels) * BINS).reshape(-1, BINS)
    reviewed = np.bincount(rows["label"][rows["state"] != OPEN], minlength=len(ledger.labels))
    classes = [
        {"label": name, "count": int(count.sum()), "reviewed": int(done), "over_time": count.tolist()}
        for name, count, done in zip(ledger.labels, counts, reviewed, strict=True)
    ]
    pages = max(1, -(-len(chosen) // PAGE_ROWS))
    page = min(selection.page, pages - 1)
    return {
        "classes": sorted(classes, key=lambda each: (-each["count"], each["label"])),
        "axis": {"first": axis.first, "last": axis.last, "kind": axis.kind},
        "count": len(chosen),
        "page": page,
        "pages": pages,
        "items": [describe(ledger, ledger.claims[row]) for row in chosen[page * PAGE_ROWS :][:PAGE_ROWS]],
    }


def precision_by_class(ledger: Ledger, target: float) -> list[Json]:
    """Of the detections alone: what was drawn or found by search says nothing of the model's precision."""
    rows, classes = ledger.rows[: ledger.detected], []
    reviewed_labels = set(rows["label"][rows["state"] != OPEN].tolist())
    for name in sorted(name for name, label in ledger.labels.items() if label in reviewed_labels):
        own = rows[rows["label"] == ledger.labels[name]]
        overall = precision(own["state"][own["state"] != OPEN] == RIGHT)
        scored = own[~np.isnan(own["confidence"])]
        bands, is_reviewed, is_right = band_of(scored["confidence"]), scored["state"] != OPEN, scored["state"] == RIGHT
        threshold = suggested_threshold(scored["confidence"][is_reviewed], is_right[is_reviewed], target)
        by_band = [
            {"from": band / BANDS, "to": (band + 1) / BANDS, "count": int((bands == band).sum())}
            | precision(is_right[is_reviewed & (bands == band)])._asdict()
            for band in np.unique(bands).tolist()
        ]
        kept = None if threshold is None else int((scored["confidence"] >= threshold).sum())
        figures = {"label": name, "count": len(own), "bands": by_band, "threshold": threshold, "kept": kept}
        classes.append(figures | overall._asdict())
    return classes
