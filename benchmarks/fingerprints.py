"""How often a clip's fingerprint matches another recording, and how often a changed copy is missed.

python benchmarks/fingerprints.py ESC50_FOLDER [OTHER_LABELLED_FOLDER ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from audiograph.audio.fingerprints import MAX_DISTANCE, as_rows, fingerprint_source, nearest_distances
from audiograph.audio.reading import Source
from audiograph.config.data import DataSettings
from audiograph.datasets.listing import list_clips

COPIES = 100
CHANGES = {  # file name, sample rate, gain, seconds of silence in front
    "8 kHz, a tenth of the level": ("a.wav", 8000, 0.1, 0),
    "MP3 at 22.05 kHz": ("a.mp3", 22050, 0.7, 0),
    "Ogg Vorbis": ("a.ogg", 16000, 0.7, 0),
    "44.1 kHz, after 0.33 s of silence": ("a.flac", 44100, 0.7, 0.33),
}

clips = [clip for root in sys.argv[1:] for clip in list_clips(DataSettings(root=Path(root))).clips]
rows, groups = as_rows([fingerprint_source(clip.source) for clip in clips]), np.array([clip.group for clip in clips])
nearest = np.zeros(len(clips), int)
for group in np.unique(groups):
    nearest[groups == group] = np.bitwise_count(rows[groups == group, None] ^ rows[groups != group]).sum(2).min(1)
print(f"{len(clips)} clips; nearest clip of another recording, in bits: {np.sort(nearest)[:40]} ...")
print("matched:", [clip.name for clip, bits in zip(clips, nearest, strict=True) if bits <= MAX_DISTANCE])

with tempfile.TemporaryDirectory() as folder:
    for title, (name, rate, gain, silence) in CHANGES.items():
        distances = []
        for index in np.random.default_rng(0).choice(len(clips), COPIES, replace=False):
            samples, own_rate = soundfile.read(clips[index].source.audio)
            changed = np.pad(soxr.resample(samples, own_rate, rate) * gain, (round(silence * rate), 0))
            soundfile.write(path := Path(folder, name), changed, rate)
            distances += [nearest_distances(as_rows([fingerprint_source(Source(path))]), rows[[index]])[0]]
        found = np.mean(np.array(distances) <= MAX_DISTANCE)
        print(
            f"{title}: {found:.0%} recognised; median {np.median(distances):.0f} bits, worst {np.sort(distances)[-5:]}"
        )
