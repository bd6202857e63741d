"""What every decoder offers."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

BLOCK_SAMPLES = 2**19
ENDLESS = 2**62  # a frame past the end of any recording

Blocks = Iterator[tuple[np.ndarray, int]]  # float32 (S, channels), with their sample rate


class Track(Protocol):
    """The samples of one file. A frame is one sample of each channel."""

    sample_rate: int
    subtype: str | None  # soundfile's name for how samples are stored, such as PCM_16; None if lossy

    def count_frames(self) -> int: ...

    def blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        """Frames `first` to `last`, or as many of them as exist, as float32 (S, channels)."""


def block_frames(channels: int) -> int:
    return max(BLOCK_SAMPLES // channels, 1)


def silence(frames: int, channels: int) -> Iterator[np.ndarray]:
    for first in range(0, frames, block_frames(channels)):
        yield np.zeros((min(frames - first, block_frames(channels)), channels), np.float32)


def as_float(block: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Integers are scaled so that `bits`, by default all that their type has, span -1 to 1."""
    if block.dtype.kind == "f":
        with np.errstate(over="ignore"):  # infinities are reported later
            return block.astype(np.float32)
    scaled = np.multiply(block, 2.0 ** (1 - (bits or 8 * block.itemsize)), dtype=np.float32)
    return scaled - 1 if block.dtype.kind == "u" else scaled
