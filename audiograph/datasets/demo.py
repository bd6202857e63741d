"""Synthetic sounds for the demo and the tests. They say nothing about real audio."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from audiograph.runtime.files import atomic

SAMPLE_RATE = 16000
CLIPS_PER_CLASS = 24


def tone(hertz: np.ndarray, harmonics: int = 1) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    return np.sum([np.sin(k * phase) / k for k in range(1, harmonics + 1)], axis=0)


def beeps(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return tone(np.full_like(time, rng.uniform(800, 2400))) * (time * rng.uniform(3, 6) % 1 < 0.5)


def chirps(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cycle = time * rng.uniform(3, 6) % 1
    return tone(rng.uniform(2000, 3000) + 4000 * cycle) * np.sin(np.pi * np.minimum(2 * cycle, 1))


def hum(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return tone(np.full_like(time, rng.uniform(70, 160)), harmonics=10)


def knocks(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    thud = np.convolve(rng.normal(size=len(time)), np.hanning(rng.integers(6, 20)), "same")
    return thud * np.exp(-60 * (time % rng.uniform(0.2, 0.45)))


def siren(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return tone(rng.uniform(700, 1100) + 300 * np.sin(2 * np.pi * rng.uniform(1, 3) * time), harmonics=3)


SOUNDS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    sound.__name__: sound for sound in (beeps, chirps, hum, knocks, siren)
}


def synthesise(name: str, seed: int, seconds: float = 2) -> np.ndarray:
    """One sound at a random place in faint noise."""
    rng = np.random.default_rng([seed, list(SOUNDS).index(name)])
    clip = rng.normal(scale=0.002, size=round(seconds * SAMPLE_RATE))
    sound = SOUNDS[name](np.arange(int(len(clip) * rng.uniform(0.5, 0.9))) / SAMPLE_RATE, rng)
    start = rng.integers(len(clip) - len(sound))
    clip[start : start + len(sound)] += sound / np.abs(sound).max() * rng.uniform(0.1, 0.8)
    return clip.astype(np.float32)


def write_demo(root: Path) -> None:
    """Class folders in `root/train`, and other sounds to classify in `root/new`."""
    for name in SOUNDS:
        paths = [root / "train" / name / f"{index:02}.wav" for index in range(CLIPS_PER_CLASS)]
        paths += [root / "new" / f"{name}_{index}.wav" for index in (1, 2)]
        for seed, path in enumerate(paths):
            if not path.exists():
                with atomic(path) as scratch:
                    soundfile.write(scratch, synthesise(name, seed), SAMPLE_RATE)
