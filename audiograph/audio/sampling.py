"""A sample of the windows in a folder of recordings."""

import math
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source, read_duration
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import AudioSettings
from audiograph.runtime.errors import AudioError, InputError

FEWEST_WINDOWS, MOST_WINDOWS = 16, 256
MOST_SAMPLES = 2**25  # in all


def sample_windows(folder: Path, audio: AudioSettings) -> np.ndarray:
    """Windows (B, S) that are not silent, spread evenly over the files and along each. Broken files are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    paths, windows = list(find_recordings(folder)), []
    wanted = int(np.clip(MOST_SAMPLES // audio.samples, FEWEST_WINDOWS, MOST_WINDOWS))
    paths = paths[:: max(1, math.ceil(len(paths) / wanted))]
    for path in paths:
        with suppress(AudioError):
            seconds = read_duration(path)
            count = min(wanted // len(paths), math.ceil(seconds / audio.window))
            for start in np.linspace(0, max(0, seconds - audio.window), count):
                source = Source(path, start=start, end=start + audio.window)
                windows += [each.samples for each in islice(read_windows(source, audio), 1) if np.ptp(each.samples)]
    if len(windows) < FEWEST_WINDOWS:
        raise InputError(
            f"{folder} gives {len(windows)} windows of {audio.window:g} s with sound, and {FEWEST_WINDOWS} are needed"
        )
    return np.stack(windows)
