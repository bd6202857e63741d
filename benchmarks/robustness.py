"""Accuracy of fold models on their test clips once these are shortened, degraded or crowded.

python benchmarks/robustness.py ESC50_FOLDER RUN [RUN_TO_COMPARE]

With a second run, only the crowded cases are measured, as paired differences.
"""

import io
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from held_out import RATE, around_peak, fold_clips, fold_model, noise, peak_rms, sounding, top_classes
from measuring import record
from scipy.signal import butter, fftconvolve, sosfilt

from audiograph.datasets.esc50 import list_esc50
from audiograph.evaluation.statistics import paired_effect

FOLDS = (1, 2, 3, 4, 5)
CHEAP_MICROPHONE = butter(2, (200, 5000), "bandpass", fs=RATE, output="sos")


def stored(samples, subtype):
    file = io.BytesIO()
    soundfile.write(file, samples.clip(-1, 1), RATE, subtype, format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


def in_a_room(samples, rng):
    """A synthetic reverberation time of 0.4 s, with as much energy as the direct sound."""
    tail = rng.normal(size=6400) * 10 ** np.linspace(0, -3, 6400)
    return fftconvolve(samples, np.concatenate([[1], tail / np.linalg.norm(tail)]))[: len(samples)]


CHANGES = {
    "trimmed to the sound": lambda x, rng: sounding(x),
    "2 s": lambda x, rng: around_peak(x, 2),
    "1 s": lambda x, rng: around_peak(x, 1),
    "1 s, repeated": lambda x, rng: np.resize(around_peak(x, 1), len(x)),
    "0.5 s": lambda x, rng: around_peak(x, 0.5),
    "0.5 s, repeated": lambda x, rng: np.resize(around_peak(x, 0.5), len(x)),
    "20 dB quieter, 16 bit": lambda x, rng: stored(x / 10, "PCM_16"),
    "8 bit": lambda x, rng: stored(x, "PCM_U8"),
    "8 kHz": lambda x, rng: soxr.resample(soxr.resample(x, RATE, 8000), 8000, RATE),
    "200 Hz to 5 kHz": lambda x, rng: sosfilt(CHEAP_MICROPHONE, x),
    "reverberation": in_a_room,
}


def hits(model, recordings, labels):
    found = top_classes(model, recordings, count=len(labels[0]))
    return [len(set(top) & set(true)) / len(true) for top, true in zip(found, labels, strict=True)]


def degraded(esc50, run):
    results = {name: [] for name in CHANGES}
    for fold in FOLDS:
        model, clips, rng = fold_model(run, fold), fold_clips(esc50, fold), np.random.default_rng(fold)
        for name, change in CHANGES.items():
            results[name] += hits(model, (change(x, rng) for x, _ in clips), [[label] for _, label in clips])
    return {name: round(float(np.mean(values)), 4) for name, values in results.items()}


def crowded_cases(clips, rng):
    """Two sounds one after the other, scored by how many are among the top two; and one second amid noise."""
    others = [clips[rng.choice([i for i, clip in enumerate(clips) if clip[1] != label])] for _, label in clips]
    halves = [[around_peak(x, 2.5) / peak_rms(x) for x, _ in pair] for pair in zip(clips, others, strict=True)]
    yield ("two events", list(map(np.concatenate, halves)), [[a[1], b[1]] for a, b in zip(clips, others, strict=True)])
    buried = [noise(5 * RATE, 0.1, rng, slope=1) for _ in clips]
    for background, (x, _) in zip(buried, clips, strict=True):
        first = rng.integers(4 * RATE)
        background[first : first + RATE] += around_peak(x, 1) / peak_rms(x)
    yield "1 s in pink noise 20 dB down", buried, [[label] for _, label in clips]


def crowded(esc50, runs):
    results = {}
    for fold in FOLDS:
        models = [fold_model(run, fold) for run in runs]
        for name, recordings, labels in crowded_cases(fold_clips(esc50, fold), np.random.default_rng(fold)):
            results.setdefault(name, []).append([hits(model, recordings, labels) for model in models])
    clips = sorted(list_esc50(esc50).clips, key=lambda clip: clip.fold)
    folds, groups = np.array([clip.fold for clip in clips]), np.array([clip.group for clip in clips])
    figures = {}
    for name, parts in results.items():
        first, second = np.concatenate(parts, axis=1)
        effect = paired_effect((first - second)[None], folds, groups)
        figures[name] = {"accuracy": [first.mean(), second.mean()], **effect._asdict()}
    return figures


if __name__ == "__main__":
    esc50, *runs = map(Path, sys.argv[1:])
    name, figures = ("robustness", degraded(esc50, runs[0])) if len(runs) == 1 else ("crowded", crowded(esc50, runs))
    print(figures)
    record(name, figures)
