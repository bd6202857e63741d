"""Samples that are already in memory: one array, or a stream of them."""

from collections.abc import Iterable

import numpy as np

from audiograph.audio.track import Blocks, as_float, block_frames
from audiograph.runtime.errors import AudioError

MAX_CHUNK_CHANNELS = 32  # a first chunk that is wider than this, and than it is long, has its channels first


def array_blocks(samples: np.ndarray, sample_rate: int) -> Blocks:
    samples = as_columns(samples)
    if samples.shape[0] < samples.shape[1]:  # channels first, as torch and librosa give them
        samples = samples.T
    widened = samples.dtype == np.int32 and samples.size and -(2**15) <= samples.min() <= samples.max() < 2**15
    return in_blocks(samples, sample_rate, 16 if widened else None)


def chunk_blocks(chunks: Iterable[np.ndarray], sample_rate: int) -> Blocks:
    """The first chunk sets the number of channels and their axis, as a short one could be read either way."""
    channels, channels_first = 0, False
    for chunk in map(np.asarray, chunks):
        if not (samples := as_columns(chunk)).size:
            continue
        if not channels:
            channels_first = samples.shape[1] > max(len(samples), MAX_CHUNK_CHANNELS)
            channels = samples.shape[0 if channels_first else 1]
        samples = samples.T if channels_first and chunk.ndim == 2 else samples
        if samples.shape[1] != channels:
            raise AudioError(f"has a chunk of shape {chunk.shape} after chunks of {channels} channel(s)")
        yield from in_blocks(samples, sample_rate)


def as_columns(samples: np.ndarray) -> np.ndarray:
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise AudioError(f"should be real samples in one or two dimensions, not {samples.dtype}{samples.shape}")
    return samples[:, None] if samples.ndim == 1 else samples


def in_blocks(samples: np.ndarray, sample_rate: int, bits: int | None = None) -> Blocks:
    """Blocks are copies, as a sound card's buffer is filled again."""
    if samples.dtype == np.int64:  # a Python list, whatever its depth; too loud does no harm, but too quiet does
        bits = 16
    step = block_frames(max(samples.shape[1], 1))
    for first in range(0, len(samples) if samples.size else 0, step):
        yield as_float(samples[first : first + step], bits), sample_rate
