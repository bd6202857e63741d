"""Small folders of labelled recordings."""

from pathlib import Path

import numpy as np
import soundfile

from audiograph.config.data import DataSettings
from audiograph.datasets.listing import list_clips


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8", newline="")


def touch(*names):
    for name in names:
        write(name, "")


def record(*names):
    """Ten seconds each."""
    touch(*names)
    for name in names:
        soundfile.write(name, np.zeros(80_000), 8000)


def listed(root=".", **keys):
    return list_clips(DataSettings(root=root, **keys))


def stretches(listing):
    return [(clip.source.start, clip.source.end, *clip.labels) for clip in listing.clips]
