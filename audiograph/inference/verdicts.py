"""From the scores of windows to the label of a window or a whole clip. Training's reports use this too."""

from collections.abc import Iterable

import numpy as np

from audiograph.config.blueprint import Blueprint
from audiograph.config.options import Decision
from audiograph.datasets.names import name_key
from audiograph.inference.results import LABEL_SEPARATOR, Prediction, ScoredWindow

PRESENT = 0.5  # more likely than not


class Judge:
    def __init__(self, blueprint: Blueprint) -> None:
        self.classes, self.multi_label = blueprint.classes, blueprint.multi_label
        background = name_key(blueprint.recipe.data.background)
        self.is_event = np.array([name_key(name) != background for name in self.classes])

    def chosen(self, scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """Which classes (C,) are heard. With one label per clip, scores sum to the chance of any class."""
        if self.multi_label:
            return (scores >= (PRESENT if threshold is None else threshold)) & (scores > 0)
        heard = scores.sum() >= PRESENT and scores.max() >= (threshold or 0)
        return (np.arange(len(scores)) == scores.argmax()) & heard

    def merge(self, windows: Iterable[ScoredWindow]) -> ScoredWindow:
        """One verdict on a whole clip, in constant memory.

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

    def predict(self, window: ScoredWindow, decision: Decision) -> Prediction:
        scores = window.scores
        chosen = self.chosen(scores, decision.threshold)
        order = np.argsort(-scores, kind="stable")
        label = LABEL_SEPARATOR.join(self.classes[index] for index in order[chosen[order]])
        top = tuple((self.classes[index], float(scores[index])) for index in order[: decision.top_k])
        embedding = window.embedding if decision.embeddings else None
        return Prediction(window.start, window.end, label, top[0][1], top if label else (), embedding)
