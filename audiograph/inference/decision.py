"""From the scores of windows to the label of a window or a whole clip. Training's reports use this too."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from audiograph.config.fields import AnyCase, Channel, Count, Section, Share
from audiograph.models.spec import ModelSpec
from audiograph.runtime.text import name_key

EVENT_THRESHOLD = 0.5  # chosen by benchmarks/events.py
PRESENT = 0.5  # more likely than not
LABEL_SEPARATOR = ";"
NOTHING = "(nothing)"  # how reports show an empty label

Mode = Literal["clips", "windows", "events"]


class DecodeOptions(Section):
    """How scores become rows."""

    mode: Annotated[Mode, AnyCase] = "clips"
    """One row per file, per window or per event."""
    top_k: Count = 1
    """clips, windows: classes listed in each row."""
    threshold: Share | None = None
    """Lowest confidence that gets a label (default: 0.5 for events, else 0)."""
    hop: Annotated[float, Field(ge=0.001)] | None = None
    """Seconds between windows (default: a window; for events, a fifth of one)."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    embeddings: bool = False
    """clips, windows: add the embedding to each row."""


class ScoredWindow(NamedTuple):
    start: float
    end: float
    scores: np.ndarray  # (C,)
    embedding: np.ndarray
    sound: tuple[float, float] | None = None  # start and end of what stands out in it, for events


class Prediction(NamedTuple):
    """A clip, window or event. The label is empty when nothing is heard."""

    start: float
    end: float
    label: str
    confidence: float
    top: tuple[tuple[str, float], ...] = ()  # the best classes with their confidences
    embedding: np.ndarray | None = None


class DecisionRule:
    def __init__(self, spec: ModelSpec) -> None:
        self.classes, self.multi_label = spec.classes, spec.multi_label
        background = name_key(spec.background)
        self.is_event = np.array([name_key(name) != background for name in self.classes])

    def chosen(self, scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """Which classes (C,) are heard. With one label per clip, scores sum to the chance of any class."""
        if self.multi_label:
            return (scores >= (PRESENT if threshold is None else threshold)) & (scores > 0)
        heard = scores.sum() >= PRESENT and scores.max() >= (threshold or 0)
        return (np.arange(len(scores)) == scores.argmax()) & heard

    def merge(self, windows: Iterable[ScoredWindow]) -> ScoredWindow:
        """The scores of a whole clip, in constant memory.

        Windows count by their confidence. Those that hold an event outrank those that hold only the
        background class or nothing, however many they are, so an hour of hiss cannot drown one siren.
        """
        best_rank, weight, start = -1, 0.0, None
        for window in windows:
            start = window.start if start is None else start
            chosen = self.chosen(window.scores)
            rank = int(chosen.any()) + int((chosen & self.is_event).any())
            if rank > best_rank:
                best_rank, weight = rank, 0.0
                scores, peak, embedding = (np.zeros(len(part)) for part in (chosen, chosen, window.embedding))
            if rank == best_rank:
                confidence = float(window.scores.max())
                weight += confidence
                scores += confidence * window.scores
                peak = np.maximum(peak, window.scores)
                embedding += confidence * window.embedding
        assert start is not None
        merged = peak if self.multi_label else scores / (weight or 1)
        return ScoredWindow(start, window.end, merged, (embedding / (weight or 1)).astype(np.float32))

    def predict(self, window: ScoredWindow, options: DecodeOptions) -> Prediction:
        scores = window.scores
        chosen = self.chosen(scores, options.threshold)
        order = np.argsort(-scores, kind="stable")
        label = LABEL_SEPARATOR.join(self.classes[index] for index in order[chosen[order]])
        top = tuple((self.classes[index], float(scores[index])) for index in order[: options.top_k])
        embedding = window.embedding if options.embeddings else None
        return Prediction(window.start, window.end, label, top[0][1], top if label else (), embedding)
