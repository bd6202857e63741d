"""Which clips a model was trained on, told by their sound and not by their names. None of this needs torch."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from audiograph.audio.fingerprints import BYTES, as_rows, fingerprint_source, matches
from audiograph.datasets.clips import Clip
from audiograph.datasets.esc50 import TABLE
from audiograph.models.spec import damaged, read_metadata
from audiograph.models.tensor_files import FINGERPRINTS, read_bytes_of
from audiograph.runtime.errors import AudioError
from audiograph.runtime.jobs import map_ahead, usable_cores

ALL_OF_ESC50 = hashlib.sha256(b"ESC-50").digest()  # stands in for the fingerprints that format 1 did not store


def fingerprint_clip(clip: Clip) -> bytes:
    try:
        return fingerprint_source(clip.source)
    except AudioError:  # whoever scores or decodes the clip names it
        return bytes(BYTES)


def fingerprint_clips(clips: Sequence[Clip]) -> np.ndarray:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return as_rows(list(map_ahead(pool, fingerprint_clip, clips, 2 * usable_cores())))


def trained_on(checkpoint: Path | None) -> np.ndarray:
    """The fingerprints (n, BYTES) of the clips that a model, and those that it started from, learned from."""
    if checkpoint is None:
        return as_rows([])
    if (stored := read_bytes_of(checkpoint, FINGERPRINTS)) is not None:
        if len(stored) % BYTES:
            raise damaged(checkpoint)
        return as_rows([stored])
    metadata = read_metadata(checkpoint)
    recipe = metadata["recipe"]
    is_final = metadata.get("temperature", 1) != 1  # a fold's model is not calibrated, and has not seen every fold
    saw_esc50 = (recipe["data"].get("kind") == "esc50" and is_final) or recipe.get("train", {}).get("init") == "shipped"
    return as_rows([ALL_OF_ESC50] * saw_esc50)


def seen_clips(checkpoint: Path, clips: Sequence[Clip], fingerprints: np.ndarray | None = None) -> np.ndarray:
    """Which of the clips the model was trained on. Their `fingerprints` are computed unless given."""
    known, seen = trained_on(checkpoint), np.zeros(len(clips), bool)
    stands_in = (known == as_rows([ALL_OF_ESC50])).all(1)
    if stands_in.any():
        seen |= np.array([in_esc50(clip) for clip in clips], bool)
    if not stands_in.all():
        seen |= matches(fingerprint_clips(clips) if fingerprints is None else fingerprints, known[~stands_in])
    return seen


def in_esc50(clip: Clip) -> bool:
    path = clip.source.audio
    return isinstance(path, Path) and (path.resolve().parent.parent / TABLE).is_file()
