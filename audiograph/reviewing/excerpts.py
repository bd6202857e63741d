"""The sound and spectrogram of the few seconds that the page shows. Only those are decoded."""

from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from audiograph.audio.reading import Source, read_original
from audiograph.audio.windows import mono

LONGEST_SECONDS = 30
PLAYBACK_RATE, AUDIBLE_HZ, SHOWN_HZ = 48_000, 20_000, 12_000
ULTRASONIC_SLOWDOWN = 10  # as in time-expansion bat detectors
COLUMNS, ROWS, FRAME_SECONDS, RANGE_DB = 800, 256, 0.032, 70
KNEE = 8  # the frequency axis is linear up to this fraction of its top, and logarithmic above
PEAK, MAX_GAIN = 0.7, 30


class Excerpt(NamedTuple):
    start: float
    end: float
    samples: np.ndarray  # int16 at PLAYBACK_RATE
    slowdown: int
    levels: np.ndarray  # uint8 (ROWS, COLUMNS), the highest frequency first
    ticks: list[tuple[float, float]]  # hertz, and height from 0 to 1


def read_excerpt(source: Source, model_top_hz: float) -> Excerpt:
    original = read_original(source)
    samples, rate = mono(original.samples), original.sample_rate
    samples = samples - samples.mean()
    top_hz = min(rate / 2, max(model_top_hz, SHOWN_HZ))
    slowdown = ULTRASONIC_SLOWDOWN if top_hz > 1.2 * AUDIBLE_HZ else 1
    played = soxr.resample(samples, rate / slowdown, PLAYBACK_RATE)
    gain = min(PEAK / (np.abs(played).max(initial=0) + 1e-9), MAX_GAIN)
    levels = spectrogram(samples, rate, top_hz, FRAME_SECONDS / slowdown)
    pcm = (played * gain * 2**15).astype("<i2")
    return Excerpt(source.start, source.start + len(samples) / rate, pcm, slowdown, levels, ticks(top_hz))


def spectrogram(samples: np.ndarray, rate: float, top_hz: float, frame_seconds: float) -> np.ndarray:
    if rate > 2 * top_hz:
        samples, rate = soxr.resample(samples, rate, 2 * top_hz), 2 * top_hz
    size = 2 ** round(np.log2(frame_seconds * rate))
    # Frames overlap by half at least, or a click could fall between two columns.
    per_column = max(1, -(-2 * len(samples) // (size * COLUMNS)))
    centres = ((np.arange(COLUMNS * per_column) + 0.5) / (COLUMNS * per_column) * len(samples)).astype(int)
    frames = sliding_window_view(np.pad(samples, size // 2), size)[centres] * np.hanning(size).astype(np.float32)
    power = (np.abs(np.fft.rfft(frames)) ** 2).reshape(COLUMNS, per_column, -1).max(1)
    lower_edges = np.expm1(np.arange(ROWS) / ROWS * np.log1p(KNEE)) / KNEE
    bands = np.maximum.reduceat(power, (lower_edges * size / 2).round().astype(int), axis=1)
    level = 10 * np.log10(bands.T[::-1] + 1e-20)
    floor = max(level.max() - RANGE_DB, np.median(level[::4, ::4]) - 10)
    return (((level - floor) / max(level.max() - floor, RANGE_DB / 2)).clip(0, 1) * 255).astype(np.uint8)


def ticks(top_hz: float) -> list[tuple[float, float]]:
    round_values = [step * 10**power for power in range(1, 6) for step in (1, 2, 5)]
    heights = [(hertz, float(np.log1p(KNEE * hertz / top_hz) / np.log1p(KNEE))) for hertz in round_values]
    return [(hertz, height) for hertz, height in heights if 0.1 < height < 0.96]
