"""What inference passes along and returns."""

from typing import NamedTuple

import numpy as np

LABEL_SEPARATOR = ";"
NOTHING = "(nothing)"  # how reports show an empty label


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
