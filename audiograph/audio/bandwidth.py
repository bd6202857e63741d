"""How much of a recording lies above the band that a model hears, as bat calls do."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.audio.reading import Source, read_duration, read_original

EXCERPTS, EXCERPT_SECONDS = 5, 1
FRAME = 1024
RUMBLE_HZ = 500  # wind and handling put more energy below this than any call holds


class Bandwidth(NamedTuple):
    sample_rate: int  # the recording's own
    share_above: float  # of its energy, from 0 to 1


def energy_above(source: Source, edge_hz: float) -> Bandwidth:
    """Judged on five seconds, spread over a file or taken from the start of an array. Rumble is left out."""
    start, end = source.start, np.inf if source.end is None else source.end
    if isinstance(source.audio, Path):
        end = min(end, read_duration(source.audio))
    if isinstance(source.audio, Path) and end - start > EXCERPTS * EXCERPT_SECONDS:
        spans = [(at, at + EXCERPT_SECONDS) for at in np.linspace(start, end - EXCERPT_SECONDS, EXCERPTS)]
    else:
        spans = [(start, min(end, start + EXCERPTS * EXCERPT_SECONDS))]
    above = total = 0.0
    for first, last in spans:
        samples, rate, _ = read_original(replace(source, start=first, end=last))
        if edge_hz >= rate / 2:
            break
        size = min(FRAME, len(samples))
        frames = samples[: len(samples) // size * size].T.reshape(-1, size)
        spectra = np.fft.rfft((frames - frames.mean(1, keepdims=True)) * np.hanning(size).astype(np.float32))
        power, hertz = np.square(np.abs(spectra)).sum(0, dtype=np.float64), np.fft.rfftfreq(size, 1 / rate)
        above += power[hertz > edge_hz].sum()
        total += power[hertz > min(RUMBLE_HZ, edge_hz)].sum()
    return Bandwidth(rate, float(above / total) if total else 0.0)
