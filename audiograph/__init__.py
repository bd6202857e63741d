"""Audio event classification with graph pooling.

Shape legend, used throughout: B clips or graphs, S samples, T frames, M mel bands, N nodes,
F features, K clusters, H modes, C classes.
"""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from audiograph.runtime.errors import AudioError, InputError

if TYPE_CHECKING:
    from audiograph.inference.predictor import Predictor

__version__ = "0.3.0"
__all__ = ["AudioError", "InputError", "load"]


def load(checkpoint: str | PathLike[str] | None = None, device: str = "auto") -> Predictor:
    """Open a checkpoint or its ONNX export (by default the shipped model) to classify and embed audio."""
    from audiograph.inference.predictor import Predictor

    return Predictor(checkpoint, device)
