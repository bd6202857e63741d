import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soxr
from helpers import hiss, write_audio

from audiograph.audio import track
from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import AudioSettings

AUDIO = AudioSettings(window=1)


@pytest.mark.parametrize("block", [1000, 16000, 2**19])
@pytest.mark.parametrize("hop", [None, 0.37, 0.0333])
@pytest.mark.parametrize("seconds", [1, 3, 3.002, 3.9])
def test_windows_hold_the_right_samples_whatever_the_block_size(monkeypatch, block, hop, seconds):
    monkeypatch.setattr(track, "BLOCK_SAMPLES", block)
    samples = hiss(seconds)
    windows = list(read_windows(Source(samples, 16000), AUDIO, hop))
    for window in windows:
        assert np.array_equal(window.samples, samples[round(window.start * 16000) : round(window.end * 16000)])
    starts = [window.start for window in windows]
    assert starts[:-1] == pytest.approx([index * (hop or 1) for index in range(len(starts) - 1)], abs=1 / 32000)
    assert windows[-1].end == seconds and len(set(starts)) == len(starts)


def test_streamed_resampling_equals_resampling_at_once(monkeypatch):
    monkeypatch.setattr(track, "BLOCK_SAMPLES", 5000)
    samples = np.random.default_rng(0).normal(size=3 * 44100).astype(np.float32)
    streamed = np.concatenate([window.samples for window in read_windows(Source(samples, 44100), AUDIO)])
    np.testing.assert_allclose(streamed, soxr.resample(samples, 44100, 16000), atol=1e-5)


def test_hours_keep_exact_times_and_flat_memory():
    ten_hours = np.broadcast_to(np.float32(0), 36_000 * 4000)
    tracemalloc.start()
    for index, window in enumerate(read_windows(Source(ten_hours, 4000), AudioSettings(sample_rate=4000), 3.33333)):
        assert abs(window.start - index * 3.33333) <= 1 / 8000 or window.end == 36_000
    assert window.end == 36_000 and tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


def test_a_stretch_of_a_file_keeps_its_times():
    samples = hiss(5)
    [window] = read_windows(Source(write_audio("a.wav", samples, subtype="FLOAT"), start=2.5, end=3), AUDIO)
    assert (window.start, window.end) == (2.5, 3)
    assert np.array_equal(window.samples[:8000], samples[40000:48000]) and np.ptp(window.samples[8000:]) == 0


def test_discovery_passes_over_other_files_and_ends_link_loops(tmp_path):
    root, elsewhere = tmp_path / "card", tmp_path / "other" / "sounds"
    for name in (
        "b.WAV",
        "a/c.flac",
        "._b.WAV",
        "notes.txt",
        ".Trashes/d.wav",
        "__MACOSX/e.wav",
        "../other/sounds/f.wav",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for link, target in (("a/loop", root), ("0twin", root / "a"), ("self", "self"), ("far", elsewhere), ("up", "..")):
        (root / link).symlink_to(target)
    (elsewhere / "back").symlink_to(elsewhere)
    assert [os.path.relpath(path, root) for path in find_recordings(Path(root))] == ["a/c.flac", "b.WAV", "far/f.wav"]
