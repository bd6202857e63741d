"""A perceptual hash of a clip, which a copy keeps through resampling, re-encoding, padding or a change of gain.

Checkpoints store these hashes, so the arithmetic here is part of their format.
"""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np

from audiograph.audio.reading import Source, read_blocks
from audiograph.audio.windows import mono

BYTES = 32
MAX_DISTANCE = 60  # differing bits; unrelated clips differ in about half of the 256
RATE, SECONDS = 8000, 10  # the band that every copy keeps, and how much of a clip is used
FRAME, HOP = 256, 64
BAND_EDGES = np.geomspace(5, 108, 17).round().astype(int)  # in bins: 156 to 3,375 Hz
CELLS = 24
ACTIVE_DB, FLOOR_DB = 30, 45  # below the peak


def fingerprint_source(source: Source) -> bytes:
    end = min(source.start + SECONDS, np.inf if source.end is None else source.end)
    blocks = list(read_blocks(replace(source, end=end), RATE))
    return fingerprint_samples(mono(np.concatenate(blocks)) if any(map(len, blocks)) else np.zeros(1))


def fingerprint_samples(samples: np.ndarray) -> bytes:
    """Signs of fixed projections (SimHash) of how the spectrum's slope changes over time. All zero for silence."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples - samples.mean(), FRAME), FRAME)[::HOP]
    spectra = np.fft.rfft(frames * np.hanning(FRAME).astype(np.float32))[:, : BAND_EDGES[-1]]
    power = np.add.reduceat(np.square(np.abs(spectra), dtype=np.float64), BAND_EDGES[:-1], axis=1)
    if not power.any():
        return bytes(BYTES)
    loudness = power.sum(1)
    # Cells hold equal shares of the sound, not of the time, so silence around it changes nothing.
    activity = np.log1p(loudness / loudness.max() * 10 ** (ACTIVE_DB / 10)) ** 2
    elapsed = np.append(0, activity.cumsum())
    amplitude = np.sqrt(power / power.max() + 10 ** (-FLOOR_DB / 10))
    totals = np.pad((amplitude * activity[:, None]).cumsum(0), ((1, 0), (0, 0)))
    edges = np.linspace(0, elapsed[-1], CELLS + 1)
    cells = np.diff([np.interp(edges, elapsed, band) for band in totals.T])
    changes = np.diff(np.diff(np.log(cells), axis=0), axis=1).ravel()
    return np.packbits(projections(len(changes)) @ changes > 0).tobytes()


@cache
def projections(size: int) -> np.ndarray:
    """From a hash function, since a random generator's numbers may change with its library."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"audiograph").digest(BYTES * size), np.uint8))
    return bits.reshape(8 * BYTES, size) * 2.0 - 1


def as_rows(fingerprints: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, BYTES)


def nearest_distances(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row (n, BYTES), the fewest bits in which it differs from a row of `known`."""
    block, agreement = 2048, np.full(len(fingerprints), -8.0 * BYTES)

    def signs(rows: np.ndarray, first: int) -> np.ndarray:
        return np.unpackbits(rows[first : first + block], axis=1) * np.float32(2) - 1

    for first in range(0, len(fingerprints), block):
        best, ours = agreement[first : first + block], signs(fingerprints, first)
        for other in range(0, len(known), block):
            np.maximum(best, (ours @ signs(known, other).T).max(1), out=best)
    return ((8 * BYTES - agreement) / 2).astype(int)


def matches(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which rows are copies of one of `known`. Silence is a copy of nothing."""
    return (nearest_distances(fingerprints, known) <= MAX_DISTANCE) & fingerprints.any(1)
