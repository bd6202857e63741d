"""A small card with detections, and a review of it."""

from pathlib import Path

import numpy as np
from helpers import hiss, write_audio

from audiograph.config.keys import validate
from audiograph.datasets.demo import synthesise
from audiograph.review import ReviewOptions, open_review

ODD_FILE, ODD_LABEL = "=x/<b>é, 1.flac", "<img src=x>"
EVENTS = f"""file,start,end,label,confidence
a.wav,1,3,siren,0.6
a.wav,4,6,siren,0.7
b.wav,1,3,knocks,0.8
b.wav,4,6,hum,0.9
"{ODD_FILE}",1,3,{ODD_LABEL},0.95
gone.wav,1,3,hum,0.99
"""


def write_card():
    sounds = {"a.wav": ("siren", "hum"), "b.wav": ("chirps", "hum"), ODD_FILE: ("siren", "beeps")}
    for seed, (file, names) in enumerate(sounds.items(), 70):
        first, second = (synthesise(name, seed) for name in names)
        write_audio(f"card/{file}", np.concatenate([hiss(1), first, hiss(1), second, hiss(3)]))
    Path("events.csv").write_text(EVENTS, encoding="utf-8")


def review_of(checkpoint, **keys):
    values = {"input": "card", "detections": "events.csv", "checkpoint": checkpoint} | keys
    return open_review(validate(ReviewOptions, values))[0]
