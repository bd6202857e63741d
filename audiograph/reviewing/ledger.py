"""Every claim with its decision, as columns, so that 100,000 of them are filtered and counted in milliseconds."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from audiograph.config.fields import Section, Share
from audiograph.reviewing.decisions import Conflict, Decision, DecisionStore, usable_label
from audiograph.reviewing.detections import Claim, Detection
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import Spellings

STATES = OPEN, RIGHT, WRONG, CHANGED = range(4)
STATE_NAMES = ("open", "right", "wrong", "changed")
ROW = np.dtype([("file", int), ("label", int), ("start", float), ("end", float), ("confidence", float), ("state", int)])


class Selection(Section):
    label: str = ""
    file: str = ""  # part of a name
    low: Share = 0
    high: Share = 1
    state: Literal["open", "decided", "right", "wrong", "changed", "added", "all"] = "open"
    order: Literal["least", "most", "time", "random"] = "least"
    page: Annotated[int, Field(ge=0, le=10**9)] = 0
    keep: int = -1  # a row to include whatever its state


class Ledger:
    """Detections come first. After them come the claims that only a decision knows of: drawn events and search hits."""

    def __init__(self, detections: Sequence[Detection], store: DecisionStore, classes: Iterable[str] = ()) -> None:
        self.store, self.lock = store, threading.RLock()
        self.claims: list[Claim] = []
        self.index: dict[Claim, int] = {}
        self.files: dict[str, int] = {}
        self.labels: dict[str, int] = {}
        self.rows = np.zeros(0, ROW)
        self.add(detections)
        self.detected, self.spellings = len(self.claims), Spellings()
        for name in (*self.labels, *classes):
            self.spellings.usual(name)
        self.take_decisions()

    def add(self, detections: Iterable[Detection]) -> None:
        rows = []
        for claim, confidence in detections:
            if self.index.setdefault(claim, len(self.claims)) == len(self.claims):
                self.claims.append(claim)
                file = self.files.setdefault(claim.file, len(self.files))
                label = self.labels.setdefault(claim.label, len(self.labels))
                rows.append((file, label, claim.start, claim.end, confidence, OPEN))
        self.rows = np.concatenate([self.rows, np.array(rows, ROW)]) if rows else self.rows

    def take_decisions(self) -> None:
        self.add(Detection(claim, np.nan) for claim in self.store.decisions)
        self.rows["state"] = OPEN
        for claim, decision in self.store.decisions.items():
            self.rows["state"][self.index[claim]] = state_of(claim, decision)
            self.spellings.usual(decision.label)

    @contextmanager
    def current(self) -> Iterator[None]:
        """For one thread at a time, and up to date with the file."""
        with self.lock:
            if self.store.refresh():
                self.take_decisions()
            yield

    def decide(self, claim: Claim, decision: Decision | None, seen: Decision | None = None) -> None:
        """`seen` is the decision that this one replaces, as far as the caller knows."""
        with self.lock, self.store.locked(), self.current():
            if self.store.decisions.get(claim) != seen:
                raise Conflict("this was decided in another tab or process meanwhile, so nothing was changed")
            if decision:
                decision = self.checked(claim, decision)
            self.store.save(claim, decision, self.confidence(claim))
            self.add([Detection(claim, np.nan)])
            self.rows["state"][self.index[claim]] = state_of(claim, decision)
            if decision:
                self.spellings.usual(decision.label)

    def checked(self, claim: Claim, decision: Decision) -> Decision:
        if not 0 <= decision.start < decision.end:
            raise InputError("an event should end after its start")
        usable_label(claim.label)
        label = self.spelled(decision.label)
        if decision.verdict == "absent":
            return Decision("absent", claim.start, claim.end, claim.label)
        return decision._replace(label=claim.label if label == self.spelled(claim.label) else label)

    def spelled(self, label: str) -> str:
        return Spellings(self.spellings).usual(usable_label(label))

    def confidence(self, claim: Claim) -> float:
        return float(self.rows["confidence"][self.index[claim]]) if claim in self.index else np.nan

    @property
    def is_detection(self) -> np.ndarray:
        return np.arange(len(self.rows)) < self.detected

    @property
    def exists(self) -> np.ndarray:
        """An added event is gone once its decision is taken back."""
        return self.is_detection | (self.rows["state"] != OPEN)

    def matching(self, selection: Selection) -> np.ndarray:
        """Which rows pass the filters on file and confidence."""
        confidence = self.rows["confidence"]
        passes = (confidence >= selection.low) & (confidence <= selection.high)
        passes |= np.isnan(confidence) & (selection.low == 0) & (selection.high == 1)
        if part := selection.file.casefold():
            passes &= np.array([part in name.casefold() for name in self.files], bool)[self.rows["file"]]
        return passes & self.exists

    def select(self, selection: Selection) -> np.ndarray:
        """The numbers of the rows that pass every filter, in order."""
        passes, state = self.matching(selection), self.rows["state"]
        if selection.label:
            passes &= self.rows["label"] == self.labels.get(selection.label, -1)
        by_state = {name: state == value for name, value in zip(STATE_NAMES, STATES, strict=True)}
        by_state |= {"decided": state != OPEN, "added": ~self.is_detection, "all": passes}
        chosen = np.flatnonzero(passes & (by_state[selection.state] | (np.arange(len(state)) == selection.keep)))
        if selection.order == "time":
            return chosen[np.lexsort((self.rows["start"][chosen], self.file_ranks()[self.rows["file"][chosen]]))]
        if selection.order == "random":  # but the same after a reload
            keys = np.random.default_rng(0).random(len(state))[chosen]
        else:
            keys = self.rows["confidence"][chosen] * (1 if selection.order == "least" else -1)
        return chosen[np.argsort(keys, kind="stable")]

    def file_ranks(self) -> np.ndarray:
        ranks = {name: rank for rank, name in enumerate(sorted(self.files))}
        return np.array([ranks[name] for name in self.files], int)

    def near(self, file: str, start: float, end: float) -> list[Claim]:
        rows = self.rows
        found = (rows["file"] == self.files.get(file, -1)) & (rows["start"] < end) & (rows["end"] > start) & self.exists
        return [self.claims[row] for row in np.flatnonzero(found)]

    def claim_for_hit(self, hit: Claim) -> Claim:
        """A claim of its class that covers the same sound, if there is one, so that no event is entered twice."""
        for claim in self.near(hit.file, hit.start, hit.end):
            decision = self.store.decisions.get(claim)
            shared = min(claim.end, hit.end) - max(claim.start, hit.start)
            if hit.label in (claim.label, decision and decision.label) and (
                shared >= min(claim.end - claim.start, hit.end - hit.start) / 2
            ):
                return claim
        return hit


def state_of(claim: Claim, decision: Decision | None) -> int:
    if decision is None:
        return OPEN
    return WRONG if decision.verdict == "absent" else RIGHT if decision.label == claim.label else CHANGED
