"""From the scores of windows to the label of a window or a whole clip. Training's reports use this too."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from audiograph.config.fields import AnyCase, Channel, Commas, Count, Section, Share
from audiograph.models.spec import ModelSpec
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.text import name_key

EVENT_THRESHOLD = 0.5  # for a model that stores none
SUSTAIN = 0.35  # share of its threshold down to which a sound carries on
PRESENT = 0.5  # more likely than not
LABEL_SEPARATOR = ";"
NOTHING = "(nothing)"  # how reports show an empty label

Mode = Literal["clips", "windows", "events"]


def by_class(value: Any) -> Any:
    """`dog:0.8,0.6` becomes `{"dog": 0.8, "": 0.6}`: a bare number is for every class that is not named."""
    if isinstance(value, str):
        return {name.strip(): number for name, _, number in (part.rpartition(":") for part in value.split(","))}
    return value if isinstance(value, Mapping) else {"": value}


class DecodeOptions(Section):
    """How scores become rows."""

    mode: Annotated[Mode, AnyCase] = "clips"
    """One row per file, per window or per event."""
    top_k: Count = 1
    """clips, windows: classes listed in each row."""
    classes: Annotated[tuple[str, ...], Commas, Field(min_length=1)] | None = None
    """Report only these classes (default: all)."""
    threshold: Annotated[Mapping[str, Share], BeforeValidator(by_class)] | None = None
    """Lowest confidence that gets a label, as 0.6 or dog:0.8,siren:0.4,0.6 (default: the model's own)."""
    hop: Annotated[float, Field(ge=0.001)] | None = None
    """Seconds between windows (default: a window; for events, half of one, or a fifth without a detector)."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    embeddings: bool = False
    """clips, windows: add the embedding to each row."""


class ScoredWindow(NamedTuple):
    start: float
    end: float
    scores: np.ndarray  # (C,)
    embedding: np.ndarray
    moments: np.ndarray | None = None  # (steps, C)
    weights: np.ndarray | None = None  # (steps,) how much each moment counts against other windows'
    nodes: np.ndarray | None = None  # (steps, F)


class Prediction(NamedTuple):
    """A clip, window or event. The label is empty when nothing is heard."""

    start: float
    end: float
    label: str
    confidence: float
    top: tuple[tuple[str, float], ...] = ()  # the best classes with their confidences
    embedding: np.ndarray | None = None


class DecisionRule:
    """A model's own rule, with the `classes` and `threshold` of `options` if there are any."""

    def __init__(self, spec: ModelSpec, options: DecodeOptions | None = None) -> None:
        self.spec, self.classes, self.options = spec, spec.classes, options or DecodeOptions()
        self.is_event = np.array([name_key(name) != name_key(spec.background) for name in self.classes])
        self.wanted = np.ones(len(self.classes), bool)
        if self.options.classes:
            self.wanted = np.isin(np.arange(len(self.classes)), list(map(self.column, self.options.classes)))
        self.own_threshold = spec.clip_threshold or PRESENT * spec.multi_label
        self.clip_thresholds = self.thresholds(self.own_threshold)
        self.event_thresholds = self.thresholds(spec.event_thresholds or EVENT_THRESHOLD)

    def column(self, name: str) -> int:
        keys = list(map(name_key, self.classes))
        if name_key(name) not in keys:
            raise InputError(f"the model has no class called {name}{did_you_mean(name, self.classes)}")
        return keys.index(name_key(name))

    def thresholds(self, own: float | tuple[float, ...]) -> np.ndarray:
        given = dict(self.options.threshold or {})
        thresholds = np.broadcast_to(given.pop("", own), len(self.classes)).astype(float)
        thresholds[list(map(self.column, given))] = list(given.values())
        return thresholds

    def chosen(self, scores: np.ndarray, thresholds: np.ndarray | float | None = None) -> np.ndarray:
        """Which classes (C,) are heard: with one label per clip, the best of those that reach their threshold."""
        reached = (scores >= (self.clip_thresholds if thresholds is None else thresholds)) & (scores > 0) & self.wanted
        if self.spec.multi_label:  # a detector finds background in every pause between events
            return reached & self.is_event if self.spec.model.detect and (reached & self.is_event).any() else reached
        if not self.spec.independent:  # the scores share one chance, that any class is present
            reached &= (scores.sum() >= PRESENT) & (scores == scores.max())
        return reached & (np.arange(len(scores)) == (scores * reached).argmax())

    def rank(self, scores: np.ndarray) -> int:
        """0 for a window with nothing in it, 1 for background, 2 for an event."""
        # A threshold of 0 gives every window a label, which must not let hiss outrank a siren.
        chosen = self.chosen(scores, np.where(self.clip_thresholds > 0, self.clip_thresholds, self.own_threshold))
        in_doubt = not (self.spec.independent or self.is_event.all() or scores.max() >= PRESENT)
        return int(chosen.any()) + int((chosen & self.is_event).any() and not in_doubt)

    def merge(self, windows: Iterable[ScoredWindow]) -> ScoredWindow:
        """The scores of a whole clip, in constant memory.

        Only the windows of the highest rank count, however few, so an hour of hiss cannot drown one siren. They are
        averaged by their confidence; for a detector, only those led by the class that leads for longest.
        """
        best_rank, start = -1, None
        for window in windows:
            start = window.start if start is None else start
            scores = window.scores
            if (rank := self.rank(scores)) > best_rank:
                best_rank, peak, embedding = rank, np.zeros(len(scores)), np.zeros(len(window.embedding))
                sums: dict[int, np.ndarray] = {}  # by leading class: the weighted scores, then the weight
            if rank == best_rank:
                leader = int((scores * self.wanted).argmax())
                confidence, leader = float(scores[leader]), leader * self.spec.model.detect
                sums[leader] = sums.get(leader, 0) + confidence * np.append(scores, 1)
                peak = np.maximum(peak, scores)
                embedding += confidence * window.embedding
        assert start is not None
        total = max(sums.values(), key=lambda total: total[-1])
        merged = peak if self.spec.multi_label else total[:-1] / (total[-1] or 1)
        weight = sum(total[-1] for total in sums.values())
        return ScoredWindow(start, window.end, merged, (embedding / (weight or 1)).astype(np.float32))

    def predict_along(self, windows: Iterable[ScoredWindow]) -> Iterator[Prediction]:
        """By a detector's own thresholds, a label carries on while its class leads, so steady rain does not flicker."""
        carries_on = self.spec.model.detect and not self.spec.multi_label and self.options.threshold is None
        label = ""
        for window in windows:
            thresholds, leader = self.clip_thresholds.copy(), int(window.scores.argmax())
            if carries_on and label == self.classes[leader]:
                thresholds[leader] *= SUSTAIN
            row = self.predict(window, thresholds)
            label = row.label
            yield row

    def predict(self, window: ScoredWindow, thresholds: np.ndarray | None = None) -> Prediction:
        scores = window.scores
        chosen = self.chosen(scores, thresholds)
        order = np.lexsort((-scores, ~self.wanted, ~chosen))
        label = LABEL_SEPARATOR.join(self.classes[index] for index in order[chosen[order]])
        listed = order[: min(self.options.top_k, self.wanted.sum())]
        top = tuple((self.classes[index], float(scores[index])) for index in listed)
        embedding = window.embedding if self.options.embeddings else None
        return Prediction(window.start, window.end, label, top[0][1], top if label else (), embedding)
