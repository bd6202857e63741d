"""What starting from a trained model gains with 10 clips a class, on classes that it never saw.

python benchmarks/few_shot.py ESC50_FOLDER SCRATCH_FOLDER

The starting model learns the 40 classes outside ESC-10. `recipe=folder_clips` then learns ESC-10's classes from
10 clips each, drawn from the other folds, and is tested on one official fold at a time.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from measuring import record

from audiograph.datasets.esc50 import list_esc50
from audiograph.datasets.table import read_table
from audiograph.evaluation.statistics import paired_effect
from audiograph.runtime.text import write_csv

SHOTS, BASE_EPOCHS = 10, 30


def train(recipe, clips, folds, out, *keys):
    """Trains on fold 2 of `folds` and tests on fold 1; returns which test clips were right."""
    rows = [(clip.source.audio, clip.labels[0], fold) for clip, fold in zip(clips, folds, strict=True)]
    write_csv(out.with_suffix(".csv"), [("file", "label", "fold"), *rows])
    keys = [f"recipe={recipe}", "data.kind=folder", f"data.root={out.with_suffix('.csv')}", "folds=1", *keys]
    subprocess.run([sys.executable, "-m", "audiograph.train", *keys, "threads=1", f"out={out}"], check=True)
    rows = read_table(out / "fold1" / "predictions.csv", {"correct": ["correct"]}, ["correct"])
    return [int(row.cells["correct"]) for row in rows]


def main(esc50, scratch):
    new, classes, _ = list_esc50(esc50.absolute(), subset=True)
    recordings = {clip.group for clip in new}
    old = [clip for clip in list_esc50(esc50.absolute()).clips if clip.group not in recordings]
    train("esc50", old, [1 if clip.fold == 1 else 2 for clip in old], scratch / "base", f"train.epochs={BASE_EPOCHS}")
    starts = {
        "fine_tuned": [f"train.init={scratch / 'base/fold1/model.safetensors'}"],
        "from_scratch": ["train.init=scratch", "train.lr=0.004", "train.epochs=60"],
    }
    correct, tested, rng = {name: [] for name in starts}, [], np.random.default_rng(0)
    for fold in range(1, 6):
        test = [clip for clip in new if clip.fold == fold]
        pools = ([clip for clip in new if clip.fold != fold and name in clip.labels] for name in classes)
        shots = [pool[index] for pool in pools for index in rng.permutation(len(pool))[:SHOTS]]
        tested += test
        for name, keys in starts.items():
            correct[name] += train(
                "folder_clips", test + shots, [1] * len(test) + [2] * len(shots), scratch / f"{name}{fold}", *keys
            )
    gain = np.subtract(*correct.values())[None]
    effect = paired_effect(gain, np.array([clip.fold for clip in tested]), np.array([clip.group for clip in tested]))
    return {name: float(np.mean(values)) for name, values in correct.items()} | effect._asdict()


if __name__ == "__main__":
    figures = main(*map(Path, sys.argv[1:]))
    print(figures)
    record("few_shot", figures)
