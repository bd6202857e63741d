"""How far detected onsets move when a recording is delayed, for each arm of `ablate recipe=time_shift_scenes`.

python benchmarks/onset_shift.py ESC50_FOLDER STUDY

Each fold's test clips are mixed into one long recording, 1 to 2 s apart over faint hiss.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from held_out import RATE, fold_clips, fold_model, noise
from measuring import record
from mixing import over_folds, sequence

from audiograph.evaluation.statistics import fold_effect

LEAD_SECONDS = 5
DELAYS = (0.05, 1.2, 2.5)  # half a node; whole nodes, but other windows; the same windows, as a control
SHIFTS = ("none", "circular")


def events_of(model, recording, delay):
    """(onset, offset, label) on the clock of the recording without its lead-in."""
    lead = LEAD_SECONDS + delay
    hiss = noise(round(lead * RATE), recording[: RATE // 2].std(), np.random.default_rng(0))
    rows = model.predict(np.concatenate([hiss, recording]), RATE, mode="events")
    return [(row.start - lead, row.end - lead, row.label) for row in rows]


def movement(before, after):
    """An event is found again if one of its class overlaps it. It has moved as far as the nearest such onset is."""
    moves = []
    for onset, offset, label in before:
        if starts := [start for start, end, name in after if name == label and start < offset and end > onset]:
            moves.append(round(min(abs(start - onset) for start in starts), 3))
    return {
        "found_again": len(moves) / len(before),
        "mean_move": np.mean(moves),
        "median_move": np.median(moves),
        "within_a_node": np.mean(np.less_equal(moves, 0.1)),
    }


def measure(model, recording):
    before = events_of(model, recording, 0)
    moved = {delay: movement(before, events_of(model, recording, delay)) for delay in DELAYS}
    figures = {f"{name} {delay}": round(float(value), 4) for delay in DELAYS for name, value in moved[delay].items()}
    return {"events": len(before)} | figures


def link_effects(with_link, without):
    return {
        name: fold_effect(np.array([with_link[fold][name] - without[fold][name] for fold in without]))._asdict()
        for name in without[1]
    }


if __name__ == "__main__":
    esc50, study = map(Path, sys.argv[1:])
    arms = defaultdict(dict)
    for fold in range(1, 6):
        recording, _ = sequence(fold_clips(esc50, fold), (1, 2), np.random.default_rng(fold), rounds=1)
        for arm in sorted((study / "arms").iterdir()):
            arms[arm.name][fold] = measure(fold_model(arm / "seed0", fold), recording)
    effects = {
        f"augment.shift={shift}": link_effects(*(arms[f"loss.link={link}-augment.shift={shift}"] for link in (1, 0)))
        for shift in SHIFTS
    }
    figures = {"arms": {name: over_folds(folds) for name, folds in arms.items()}, "link_loss_effects": effects}
    print({name: arm["mean"] for name, arm in figures["arms"].items()})
    record("onset_shift", figures)
