"""Each fold model of a `recipe=everyday` run, with default settings, on the clips and rooms that it did not train on.

python benchmarks/everyday.py DATA_FOLDER RUN [float32]

Each is quantised first, as the shipped model's export is. With `float32` it runs as it was trained.
"""

import sys
import tempfile
from collections import defaultdict
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from held_out import RATE, fold_model, samples_of
from measuring import record
from mixing import event_f1, over_folds, sequence
from scipy.signal import fftconvolve

import audiograph
from audiograph.audio.discovery import find_recordings
from audiograph.audio.reading import Source
from audiograph.audio.sampling import MOST_WINDOWS
from audiograph.audio.windows import filled
from audiograph.config.data import DataSettings
from audiograph.datasets.clips import Clip
from audiograph.datasets.listing import list_clips

OFFICE = (
    *("door_wood_knock", "keyboard_typing", "mouse_click", "clock_alarm"),
    *("coughing", "sneezing", "laughing", "footsteps"),
)
STREET = {"dog_bark": "dog", "car_horn": "car_horn", "siren": "siren", "engine_idling": "engine"}
UNKNOWN = ("blender", "book", "clean-dishes", "cutlery", "drawer", "fridge", "juicer", "peel", "stove-burner", "sweep")


def test_material(data, fold):
    """Lists of (samples, label) by name."""
    sets = {}
    for name in ("esc50-16k", "speech", "music", "urbansound", "kitchen20"):
        listing = list_clips(DataSettings(root=data / name, kind="esc50" if name == "esc50-16k" else "folder"))
        clips = [clip for clip in listing.clips if clip.fold == fold]
        kept = {"urbansound": STREET, "kitchen20": UNKNOWN}.get(name, listing.classes)
        sets[name] = [(samples_of(c), STREET.get(c.labels[0], c.labels[0])) for c in clips if c.labels[0] in kept]
    sets["office"] = [clip for clip in sets["esc50-16k"] if clip[1] in OFFICE]
    paths = list(find_recordings(data / "rooms"))[fold - 1 :: 5]  # as training deals them out
    responses = [samples_of(Clip("", Source(path, channel=1), (), "")) for path in paths]
    sets["rooms"] = [
        (fftconvolve(samples, response[np.abs(response).argmax() :])[: len(samples)], label)
        for response in responses
        for samples, label in sets["office"]
    ]
    return sets


def scenes(sets, fold):
    rng, speech = np.random.default_rng(fold), [samples for samples, _ in sets["speech"]]
    return {
        "far_apart": sequence(sets["office"], (5, 10), rng),
        "a_second_apart": sequence(sets["office"], (0.75, 1.25), rng),
        "over_speech": sequence(sets["office"], (2, 5), rng, speech, below_db=0),
    }


def labels_of(model, clips, **options):
    return [rows[0].label for _, rows in model.predict_many([samples for samples, _ in clips], RATE, **options)]


def measure(model, sets, fold, by_class):
    def right(name, **options):
        hits = np.equal(labels_of(model, sets[name], **options), [label for _, label in sets[name]])
        if name == "esc50-16k" and not options:
            for hit, (_, label) in zip(hits, sets[name], strict=True):
                by_class[label].append(hit)
        return hits.mean()

    figures = {name: right(name) for name in ("speech", "music", "esc50-16k", "urbansound", "office", "rooms")}
    figures["esc50_forced"] = right("esc50-16k", threshold=0)
    figures["unknown_labelled"] = np.mean([bool(label) for label in labels_of(model, sets["kitchen20"])])
    for name in ("speech", "music"):
        recording = np.concatenate([samples for samples, _ in sets[name]])
        others = [row for row in model.predict(recording, RATE, mode="events") if row.label != name]
        figures[f"false_events_per_hour_of_{name}"] = len(others) * 3600 * RATE / len(recording)
    for name, scene in scenes(sets, fold).items():
        figures[f"f1_{name}"] = event_f1(model, *scene, ignored=["speech"] * (name == "over_speech"))
    return {name: round(float(value), 4) for name, value in figures.items()}


def quantised(model, sets, path):
    """Calibrated on `sets`, which must be among what the model trained on."""
    from audiograph.models.onnx_export import export_onnx  # torch would swell the peak memory of timed commands

    clips = [samples for name in ("esc50-16k", "speech", "music", "urbansound") for samples, _ in sets[name]]
    chosen, size = np.linspace(0, len(clips) - 1, MOST_WINDOWS).astype(int), model.audio.samples
    export_onnx(model.path, path, np.stack([filled(clips[index][:size], size, "zeros") for index in chosen]))
    return audiograph.load(path)


if __name__ == "__main__":
    data, run, in_float32 = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] == ["float32"]
    by_class, folds = defaultdict(list), {}
    material = lru_cache(2)(partial(test_material, data))
    for fold in (fold for fold in range(1, 6) if (run / f"fold{fold}").exists()):
        model, sets = fold_model(run, fold), material(fold)
        with tempfile.TemporaryDirectory() as scratch:
            model = model if in_float32 else quantised(model, material(fold % 5 + 1), Path(scratch, "model.onnx"))
            folds[fold] = measure(model, sets, fold, by_class)
    figures = over_folds(folds)
    figures["esc50_recall"] = {label: round(float(np.mean(hits)), 3) for label, hits in by_class.items()}
    print(figures)
    record("everyday_float32" if in_float32 else "everyday", figures)
