"""Event precision and recall on long recordings assembled from test-fold clips, by threshold.

python benchmarks/events.py ESC50_FOLDER RUN

Each clip is trimmed to its sound and placed 1 to 10 s after the last, at a level spread over 20 dB, in hiss
30 to 50 dB below it. A reported event is right if it overlaps a not yet matched sound of its class.
"""

import sys
from pathlib import Path

import numpy as np
from held_out import RATE, fold_clips, fold_model, noise, peak_rms, sounding
from measuring import record

from audiograph.audio.reading import Source
from audiograph.datasets.corpus import target_matrix
from audiograph.datasets.esc50 import list_esc50
from audiograph.evaluation.heldout import HeldOut, fit_temperature
from audiograph.inference.decision import DecodeOptions
from audiograph.inference.events import find_events

THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
FOLDS = (1, 2, 3, 4, 5)


def assemble(clips, rng):
    pieces, truth, position = [], [], 0
    for index in rng.permutation(len(clips)):
        samples, label = clips[index]
        sound = sounding(samples) / peak_rms(samples) * 0.1 * 10 ** rng.uniform(-1, 0)
        pieces += [np.zeros(rng.integers(RATE, 10 * RATE), np.float32), sound.astype(np.float32)]
        position += len(pieces[-2]) + len(sound)
        truth.append(((position - len(sound)) / RATE, position / RATE, label))
    return np.concatenate(pieces) + rng.standard_normal(position, np.float32) * 0.1 * 10**-2.5, truth


def calibrated_windows(model, recording, temperature):
    """A fold's checkpoint is uncalibrated, so its scores get the temperature that a final model would have."""
    for windows in model.windows([Source(recording, RATE)], DecodeOptions(mode="events")):
        for window in windows:
            odds = np.append(window.scores, max(1 - window.scores.sum(), 1e-9)) ** (1 / temperature)
            yield window._replace(scores=odds[:-1] / odds.sum())


def match(events, truth):
    """The onset error of every right event."""
    unmatched, errors = set(truth), []
    for event in events:
        same = [s for s in unmatched if s[2] == event.label and s[0] < event.end and event.start < s[1]]
        if same:
            unmatched.remove(min(same))
            errors.append(abs(event.start - min(same)[0]))
    return errors


def summary(counts):
    errors = np.concatenate([errors for errors, _, _ in counts])
    precision, recall = (len(errors) / sum(count[column] for count in counts) for column in (1, 2))
    figures = {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall)}
    return {key: round(float(value), 3) for key, value in (figures | {"onset_error": np.median(errors)}).items()}


def main(esc50, run):
    listing = list_esc50(esc50)
    targets = target_matrix([clip.labels for clip in listing.clips], listing.classes)
    held = {fold: HeldOut.load(run / f"fold{fold}" / "heldout.safetensors") for fold in FOLDS}
    counts, false_alarms = {threshold: [] for threshold in THRESHOLDS}, 0
    for fold in FOLDS:
        model, rng = fold_model(run, fold), np.random.default_rng(fold)
        temperature = fit_temperature([held[other] for other in FOLDS if other != fold], targets, False)
        recording, truth = assemble(fold_clips(esc50, fold), rng)
        windows = list(calibrated_windows(model, recording, temperature))
        for threshold in THRESHOLDS:
            events = list(find_events(windows, model.rule, threshold))
            counts[threshold].append((match(events, truth), len(events), len(truth)))
        hiss = np.concatenate([noise(360 * RATE, 0.001, rng, slope) for slope in (0, 1)])
        false_alarms += len(list(find_events(calibrated_windows(model, hiss, temperature), model.rule, 0.2)))
    return {
        "fold_1": {threshold: summary(parts[:1]) for threshold, parts in counts.items()},
        "folds_2_to_5": {threshold: summary(parts[1:]) for threshold, parts in counts.items()},
        "events_in_an_hour_of_hiss_at_0.2": false_alarms,
    }


if __name__ == "__main__":
    figures = main(*map(Path, sys.argv[1:]))
    print(figures)
    record("events", figures)
