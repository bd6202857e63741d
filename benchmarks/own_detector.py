"""How well `recipe=folder` finds a user's events, when it has only clean clips of them to learn from.

python benchmarks/own_detector.py DATA_FOLDER EVERYDAY_RUN SCRATCH_FOLDER [key=value ...]

Each fold starts from the same fold of the everyday run, so nothing in its test recordings was trained on.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from everyday import OFFICE, UNKNOWN
from held_out import fold_model, samples_of
from measuring import record
from mixing import event_f1, over_folds, sequence

from audiograph.config.data import DataSettings
from audiograph.datasets.listing import list_clips
from audiograph.runtime.text import write_csv

STREET_NOISE = ("air_conditioner", "children_playing", "engine_idling")


def clips_of(data, name, classes):
    kind = "esc50" if name == "esc50-16k" else "folder"
    return [clip for clip in list_clips(DataSettings(root=data / name, kind=kind)).clips if clip.labels[0] in classes]


def train(rows, out, *keys):
    write_csv(out.with_suffix(".csv"), [("file", "label", "fold"), *rows])
    keys = ["recipe=folder", f"data.root={out.with_suffix('.csv')}", "final=false", f"out={out}", *keys]
    subprocess.run([sys.executable, "-m", "audiograph.train", *keys], check=True)
    return sorted(int(path.name[4:]) for path in out.glob("fold*"))


def measure(model, clips, noise, fold, **options):
    sounds = [(samples_of(clip), clip.labels[0]) for clip in clips if clip.fold == fold]
    street, rng = [samples_of(clip) for clip in noise if clip.fold == fold], np.random.default_rng(fold)
    return {
        "f1_apart": event_f1(model, *sequence(sounds, (1, 2), rng), **options),
        "f1_in_noise": event_f1(model, *sequence(sounds, (1, 2), rng, street, below_db=10), **options),
    }


def main(data, everyday, scratch, keys):
    noise, figures = clips_of(data, "urbansound", STREET_NOISE), {}
    for name, classes in (("kitchen20", UNKNOWN), ("esc50-16k", OFFICE)):
        clips, run = clips_of(data, name, classes), scratch / name
        folds = train([(c.source.audio, c.labels[0], c.fold) for c in clips], run, f"train.init={everyday}", *keys)
        figures[name] = over_folds({k: measure(fold_model(run, k), clips, noise, k) for k in folds})
    return figures


if __name__ == "__main__":
    figures = main(*(Path(path).absolute() for path in sys.argv[1:4]), sys.argv[4:])
    print(figures)
    record("own_detector", figures)
