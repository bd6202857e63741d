"""Long recordings mixed from real clips as waveforms, apart from the mel-power scenes that training makes."""

import numpy as np
from held_out import RATE

from audiograph.datasets.clips import Event
from audiograph.evaluation.events import event_summary, tally_events

STEP = RATE // 50
LONGEST_SECONDS = 4


def one_event(samples):
    """The loudest stretch that stays within 25 dB of the peak, across pauses of under half a second."""
    power = samples[: len(samples) // STEP * STEP].reshape(-1, STEP).var(1)
    loud = np.flatnonzero(power > power.max() * 10**-2.5)
    stretch = max(np.split(loud, np.flatnonzero(np.diff(loud) > 25) + 1), key=lambda steps: power[steps].sum())
    sound = samples[stretch[0] * STEP : (stretch[-1] + 1) * STEP][: LONGEST_SECONDS * RATE]
    fade = np.minimum(1, np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1]) / 80)
    return (sound * fade / sound.std()).astype(np.float32)


def bed(recordings, length, rng):
    """Clips end to end, each at an RMS of 1."""
    pieces, total = [], 0
    while total < length:
        piece = recordings[rng.integers(len(recordings))]
        pieces.append(piece / (piece.std() + 1e-9))
        total += len(piece)
    return np.concatenate(pieces)[:length]


def sequence(clips, gaps, rng, under=None, below_db=50, rounds=3):
    """Each (samples, label) `rounds` times, `gaps` seconds apart, over the clips `under` or else over faint hiss.

    Levels spread over 10 dB, and `below_db` counts from their middle.
    """
    pieces, truth, position = [], [], 0
    for index in np.concatenate([rng.permutation(len(clips)) for _ in range(rounds)]):
        samples, label = clips[index]
        pieces.append(np.zeros(round(rng.uniform(*gaps) * RATE), np.float32))
        pieces.append(one_event(samples) * 10 ** rng.uniform(-0.25, 0.25))
        position += len(pieces[-2]) + len(pieces[-1])
        truth.append(Event((position - len(pieces[-1])) / RATE, position / RATE, label))
    sounds = np.concatenate([*pieces, np.zeros(RATE)])
    floor = rng.standard_normal(len(sounds)) if under is None else bed(under, len(sounds), rng)
    return ((sounds + floor * 10 ** (-below_db / 20)) / 50).astype(np.float32), truth


def event_f1(model, recording, truth, ignored=(), **options):
    rows = model.predict(recording, RATE, mode="events", **options)
    found = [Event(*row[:3]) for row in rows if row.label not in ignored]
    return event_summary(tally_events(found, truth, model.classes, len(recording) / RATE), model.classes)["f1"]


def over_folds(folds):
    """Each figure's mean over all folds, and over those that were not tuned on."""
    names = list(next(iter(folds.values())))
    untuned = [part for fold, part in folds.items() if fold != 1]

    def means(parts):
        return {name: round(float(np.mean([part[name] for part in parts])), 4) for name in names} if parts else None

    return {"mean": means(list(folds.values())), "folds_2_to_5": means(untuned), "folds": folds}
