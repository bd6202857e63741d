"""Cutting a stream into the mono windows that a model hears."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from audiograph.audio.reading import Source, read_blocks
from audiograph.config.recipe import AudioSettings
from audiograph.runtime.errors import AudioError


class Window(NamedTuple):
    start: float  # seconds into the recording
    end: float
    samples: np.ndarray  # (S,), filled up if the recording is shorter


def read_windows(source: Source, audio: AudioSettings, hop: float | None = None) -> Iterator[Window]:
    """Windows every `hop` seconds. The last one ends with the recording, so no sliver is judged alone."""
    size, rate = audio.samples, audio.sample_rate
    step = hop * rate if hop else size
    held: list[np.ndarray] = []  # the newest samples, which end at `total`
    total = index = start = covered = 0

    def cut(first: int) -> Window:
        if len(held) > 1:
            held[:] = [np.concatenate(held)]
        samples = held[0][len(held[0]) - (total - first) :][:size]
        times = source.start + first / rate, source.start + (first + len(samples)) / rate
        return Window(*times, filled(mono(samples), size, audio.fill))

    for block in read_blocks(source, rate):
        if not len(block):
            continue
        if total - start < size and len(held) == 1:
            held[0] = held[0][-size:]
        held.append(block)
        total += len(block)
        while start + size <= total:
            yield cut(start)
            covered = start + size
            index += 1
            start = round(index * step)  # from the index, so that no error builds up
    if total == 0:
        raise AudioError("is too short to hold one sample")
    if covered < total:
        yield cut(max(total - size, 0))


def mono(samples: np.ndarray) -> np.ndarray:
    """Average the channels, first flipping those that would cancel the loudest one."""
    if samples.shape[1] == 1:
        return samples[:, 0]
    channels = np.ascontiguousarray(samples.T)
    centred = channels - channels.mean(axis=1, keepdims=True)
    loudest = centred[np.einsum("cs,cs->c", centred, centred).argmax()]
    signs = np.where(np.einsum("cs,s->c", centred, loudest) < 0, -1, 1)
    return np.einsum("c,cs->s", (signs / len(signs)).astype(np.float32), channels)


def filled(samples: np.ndarray, size: int, fill: str) -> np.ndarray:
    if len(samples) == size:
        return samples
    if fill == "repeat":
        return np.resize(samples, size)
    # Padding with the mean keeps a recorder's constant offset from turning into a click.
    return np.pad(samples, (0, size - len(samples)), constant_values=samples.mean(dtype=np.float64))
