"""How well `recipe=folder` finds a user's events, when it has only clean clips of them to learn from.

python benchmarks/own_detector.py DATA_FOLDER EVERYDAY_RUN SCRATCH_FOLDER [key=value ...]

The kitchen classes start from fold 1 of the everyday run, which has heard neither them nor the street noise. ESC-50's
classes start from the same fold of that run. Each fold's thresholds are those that training chooses on the other folds.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from everyday import OFFICE, UNKNOWN
from held_out import RATE, fold_model, samples_of
from measuring import record
from mixing import event_f1, over_folds, sequence

import audiograph
from audiograph.config.data import DataSettings
from audiograph.datasets.listing import list_clips
from audiograph.evaluation.scenes import HeldOutScenes, detection_figures
from audiograph.models.spec import read_spec
from audiograph.runtime.text import write_csv

STREET_NOISE = ("air_conditioner", "children_playing")


def clips_of(data, name, classes):
    kind = "esc50" if name == "esc50-16k" else "folder"
    return [clip for clip in list_clips(DataSettings(root=data / name, kind=kind)).clips if clip.labels[0] in classes]


def run_train(root, out, *keys):
    keys = ["recipe=folder", f"data.root={root}", f"out={out}", *keys]
    subprocess.run([sys.executable, "-m", "audiograph.train", *keys], check=True)


def train(rows, out, *keys):
    write_csv(out.with_suffix(".csv"), [("file", "label", "fold"), *rows])
    run_train(out.with_suffix(".csv"), out, "final=false", *keys)
    return sorted(int(path.name[4:]) for path in out.glob("fold*"))


def thresholds_without(run, fold, folds):
    others = {k: HeldOutScenes.load(run / f"fold{k}" / "scenes.safetensors") for k in folds if k != fold}
    return detection_figures(others, read_spec(run / f"fold{fold}" / "model.safetensors"), choose=True)["thresholds"]


def measure(model, clips, noise, fold, **options):
    sounds = [(samples_of(clip), clip.labels[0]) for clip in clips if clip.fold == fold]
    street, rng = [samples_of(clip) for clip in noise if clip.fold == fold], np.random.default_rng(fold)
    return {
        "f1_apart": event_f1(model, *sequence(sounds, (1, 2), rng), **options),
        "f1_in_noise": event_f1(model, *sequence(sounds, (1, 2), rng, street, below_db=10), **options),
    }


def from_five_examples(label, data, noise, folder, keys):
    """Five clips of fold 2 and three long files of street noise. Folds 1 and 5 are the test."""
    kitchen, rng = clips_of(data, "kitchen20", UNKNOWN), np.random.default_rng(0)
    examples = [clip for clip in kitchen if clip.fold == 2 and clip.labels[0] == label][:5]
    recordings = {f"{label}/{index}.wav": samples_of(clip) for index, clip in enumerate(examples)}
    for fold in (2, 3, 4):
        recordings[f"background/{fold}.wav"] = np.concatenate([samples_of(c) for c in noise if c.fold == fold])
    for name, samples in recordings.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / "data" / name, samples, RATE)
    run_train(folder / "data", folder / "run", "folds=1", "final=true", "export=false", *keys)
    model = audiograph.load(folder / "run" / "final" / "model.safetensors")
    sounds = [(samples_of(clip), clip.labels[0]) for clip in kitchen if clip.fold in (1, 5)]
    own, street = [sound for sound in sounds if sound[1] == label], [samples_of(c) for c in noise if c.fold in (1, 5)]
    scene, truth = sequence(sounds, (1, 2), rng, street, below_db=10, rounds=1)
    alone, events = sequence(own, (5, 10), rng, street, below_db=10)
    rows = model.predict(alone, RATE, mode="events")
    overlaps = np.array([[row.start < event.end and event.start < row.end for row in rows] for event in events])
    return {
        "events": len(events),
        "overlapped": int(overlaps.any(1).sum()),
        "false_alarms": int((~overlaps.any(0)).sum()),
        "minutes": round(len(alone) / RATE / 60, 1),
        "f1_in_noise": event_f1(model, alone, events),
        "f1_among_others": event_f1(model, scene, [event for event in truth if event.label == label]),
    }


def main(data, everyday, scratch, keys):
    noise, figures = clips_of(data, "urbansound", STREET_NOISE), {}
    start = f"train.init={everyday / 'fold1' / 'model.safetensors'}"
    for name, classes, init in (("esc50-16k", OFFICE, f"train.init={everyday}"), ("kitchen20", UNKNOWN, start)):
        clips, run = clips_of(data, name, classes), scratch / name
        folds = train([(c.source.audio, c.labels[0], c.fold) for c in clips], run, init, *keys)
        figures[name] = over_folds(
            {
                k: measure(fold_model(run, k), clips, noise, k, threshold=thresholds_without(run, k, folds))
                for k in folds
            }
        )
    figures["five_examples"] = {
        label: from_five_examples(label, data, noise, scratch / label, [start, *keys]) for label in UNKNOWN[::4]
    }
    return figures


if __name__ == "__main__":
    figures = main(*(Path(path).absolute() for path in sys.argv[1:4]), sys.argv[4:])
    print(figures)
    record("own_detector", figures)
