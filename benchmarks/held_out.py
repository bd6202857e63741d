"""Shared by the benchmarks that put a finished ESC-50 run's fold models to new tests."""

import numpy as np

import audiograph
from audiograph.audio.reading import read_blocks
from audiograph.datasets.esc50 import list_esc50

RATE = 16000


def samples_of(clip):
    return np.concatenate(list(read_blocks(clip.source, RATE))).mean(1)


def fold_clips(esc50, fold):
    """(samples, label) of a test fold, at 16 kHz."""
    clips = [clip for clip in list_esc50(esc50).clips if clip.fold == fold]
    return [(samples_of(clip), clip.labels[0]) for clip in clips]


def fold_model(run, fold):
    return audiograph.load(run / f"fold{fold}" / "model.safetensors")


def top_classes(model, recordings, rate=RATE, count=1):
    results = model.predict_many(recordings, rate, top_k=count)
    return [[name for name, _ in rows[0].top] for _, rows in results]


def sounding(samples):
    """Without the lead-in and tail that lie 40 dB below the peak."""
    loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 100)
    return samples[loud[0] : loud[-1] + 1]


def around_peak(samples, seconds):
    size = round(seconds * RATE)
    peak = np.add.reduceat(samples**2, np.arange(0, len(samples), 800)).argmax() * 800
    first = int(np.clip(peak - size // 3, 0, len(samples) - size))
    return samples[first : first + size]


def noise(samples, level, rng, slope=0):
    """White noise, or with `slope=1` pink, of the given RMS."""
    spectrum = np.fft.rfft(rng.normal(size=samples))
    shaped = np.fft.irfft(spectrum / np.maximum(np.fft.rfftfreq(samples, 1 / RATE), 20) ** (slope / 2), samples)
    return (shaped * level / shaped.std()).astype(np.float32)


def peak_rms(samples):
    return float(around_peak(samples, 0.25).std())
