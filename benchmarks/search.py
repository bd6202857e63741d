"""How often search finds the class of its example, and how long it takes.

python benchmarks/search.py precision DATA_FOLDER RUN [--folds 1]
python benchmarks/search.py timing DATA_FOLDER [--hours 100] [--checkpoint FILE] [--copy]
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from everyday import UNKNOWN, quantised, test_material
from held_out import RATE, fold_model, samples_of
from measuring import record, run_process
from mixing import one_event, over_folds, sequence

import audiograph
from audiograph.audio.reading import Source
from audiograph.config.data import DataSettings
from audiograph.datasets.listing import list_clips
from audiograph.inference.folder_job import version_of
from audiograph.inference.search import SearchIndex
from audiograph.inference.sketch_cache import open_cache
from audiograph.inference.sketches import unit

BEDS = ("rain", "wind", "crickets")
ROUNDS, SHORT_SECONDS, QUERIES_PER_CLASS = 3, 0.5, 2


def material(data, fold):
    """Test clips by set, and the sounds to lay under them."""
    esc50, kitchen = (
        [clip for clip in list_clips(DataSettings(root=data / name, kind=kind)).clips if clip.fold == fold]
        for name, kind in (("esc50-16k", "esc50"), ("kitchen20", "folder"))
    )
    sets = {
        "known": [clip for clip in esc50 if clip.labels[0] not in BEDS],
        "unknown": [clip for clip in kitchen if clip.labels[0] in UNKNOWN],
    }
    return sets, [samples_of(clip) for clip in esc50 if clip.labels[0] in BEDS]


def precision(spans, truth, clips, query):
    """Of the first ten hits, passing over those on the query's own recording or on an event that was hit before."""
    starts, ends, indices = map(np.array, zip(*truth, strict=True))
    marks, seen = [], set()
    for start, end in spans:
        overlaps = np.minimum(ends, end) - np.maximum(starts, start)
        touched = np.flatnonzero(overlaps >= np.minimum(ends - starts, end - start) / 2)
        if any(clips[indices[event]].group == query.group for event in np.flatnonzero(overlaps > 0)):
            continue
        right = {event for event in touched if clips[indices[event]].labels == query.labels}
        if not (len(touched) and seen >= (right or set(touched))):
            marks.append(bool(right))
        seen |= right or set(touched)
        if len(marks) == 10:
            break
    return sum(marks) / 10


def queries_of(clips):
    """Clips from different recordings, each with at least ten events of its class from other recordings to find."""
    chosen = {}
    for clip in clips:
        others = sum(other.labels == clip.labels and other.group != clip.group for other in clips)
        if others * ROUNDS >= 10 and len(groups := chosen.setdefault(clip.labels, {})) < QUERIES_PER_CLASS:
            groups.setdefault(clip.group, clip)
    return [clip for groups in chosen.values() for clip in groups.values()]


def loudest(samples, seconds):
    size = min(len(samples), round(seconds * RATE))
    energy = np.append(0, np.cumsum(samples.astype(float) ** 2))
    first = int((energy[size:] - energy[:-size]).argmax())
    return samples[first : first + size]


def measure(run, data, fold, folder):
    model = quantised(fold_model(run, fold), test_material(data, fold % 5 + 1), folder / "model.onnx")
    figures, (sets, beds) = {}, material(data, fold)
    for name, clips in sets.items():
        numbered = [(samples_of(clip), index) for index, clip in enumerate(clips)]
        scene, truth = sequence(numbered, (1, 3), np.random.default_rng(fold), beds, below_db=20, rounds=ROUNDS)
        soundfile.write(path := folder / f"{name}{fold}.wav", scene, RATE, "FLOAT")
        index, windows = SearchIndex(model, path), model.predict(path, mode="windows", embeddings=True)
        embeddings = unit(np.stack([window.embedding for window in windows]))
        for length, seconds in (("event", np.inf), ("half_second", SHORT_SECONDS)):
            by_nodes, by_windows = [], []
            for query in queries_of(clips):
                samples = one_event(samples_of(query)) / 50
                samples = samples if np.isinf(seconds) else loudest(samples, seconds)
                hits = index.search(index.examples([Source(samples, RATE)]), 500)
                by_nodes.append(precision([hit[1:3] for hit in hits], truth, clips, query))
                order = np.argsort(-embeddings @ model.embed(samples, RATE))
                by_windows.append(precision([windows[place][:2] for place in order], truth, clips, query))
            figures |= {f"{name}_{length}_nodes": np.mean(by_nodes), f"{name}_{length}_windows": np.mean(by_windows)}
        figures[f"{name}_queries"] = len(by_nodes)
    return {name: round(float(value), 4) for name, value in figures.items()}


def copy_sketch(model, folder):
    """The files are all alike, so one sketch can stand for each. That spares the first query, which is not timed."""
    first = SearchIndex(model, next(folder.iterdir()))
    with open_cache(first.cache_file) as cache:
        [(_, sketch)] = cache.read(first.update(cache))
        names = SearchIndex(model, folder).names
        cache.write((path, version_of(folder / name), sketch) for path, name in names.items())


def timing(options, folder):
    sets, beds = material(options.data, 1)
    clips = [(samples_of(clip), "") for clip in sets["unknown"]]
    scene, _ = sequence(clips, (1, 3), np.random.default_rng(0), beds, below_db=20, rounds=1)
    for index, (samples, _) in enumerate(clips[:: len(clips) // 5][:5]):
        (folder / "five").mkdir(exist_ok=True)
        soundfile.write(folder / "five" / f"{index}.wav", samples, RATE)
    total, figures = round(options.hours * 3600), {"hours": options.hours}
    hour = min(total, 3600)
    for name, seconds, count in (
        ("one_file", 60, 1),
        ("long_files", hour, total // hour),
        ("short_files", 10, total // 10),
    ):
        (folder / name).mkdir()
        soundfile.write(original := folder / f"{name}.wav", np.resize(scene, seconds * RATE), RATE)
        for index in range(count):
            (folder / name / f"{index:05}.wav").hardlink_to(original)
        os.environ["AUDIOGRAPH_CACHE"] = str(cache := folder / f"{name}_cache")
        command = [sys.executable, "-m", "audiograph.search", f"input={folder / name}"]
        command += [f"checkpoint={options.checkpoint}"] * bool(options.checkpoint)
        figures[name] = part = {"files": count}
        if options.copy and count > 1:
            copy_sketch(audiograph.load(options.checkpoint), folder / name)
        else:
            part["first"] = run_process(*command, f"query={folder / 'five' / '0.wav'}")
        for key, query in (("second", folder / "five" / "1.wav"), ("five_examples", folder / "five")):
            part[key] = min((run_process(*command, f"query={query}") for _ in range(3)), key=lambda run: run["seconds"])
        part["cache_mb"] = round(sum(file.stat().st_size for file in cache.rglob("*.sqlite")) / 1e6, 1)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["precision", "timing"])
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path, nargs="?")
    parser.add_argument("--folds", type=int, nargs="+", default=range(1, 6))
    parser.add_argument("--hours", type=float, default=100)
    parser.add_argument("--checkpoint")
    parser.add_argument("--copy", action="store_true", help="embed one file of each kind, and copy its embeddings")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ["AUDIOGRAPH_CACHE"] = scratch
        if options.part == "timing":
            figures = timing(options, Path(scratch))
        else:
            folds = [fold for fold in options.folds if (options.run / f"fold{fold}").exists()]
            figures = over_folds({fold: measure(options.run, options.data, fold, Path(scratch)) for fold in folds})
    print(figures)
    record(f"search_{options.part}", figures)
