"""Running commands, and small builders for test data."""

import csv
import io
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
import torch
from safetensors.torch import load_file

from audiograph.cli.command import execute
from audiograph.config.lookup import load_recipe
from audiograph.config.recipe import AugmentSettings
from audiograph.datasets.demo import SAMPLE_RATE, synthesise
from audiograph.models.spec import ModelSpec
from audiograph.training.start import initial_model

REPOSITORY = Path(__file__).parent.parent
AUGMENTATIONS = [key for key, field in AugmentSettings.model_fields.items() if repr(field.default) == "0"]  # not False


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def with_one_thread(command, arguments):
    """Tiny models gain nothing from more threads, and results then do not depend on the machine's cores.

    An export takes longer than their training.
    """
    defaults = {"train": ("threads=1", "workers=1", "export=false"), "ablate": ("threads=1", "workers=1")}
    return (*defaults.get(command, ()), *arguments)


def call(command, *arguments):
    """Run a command in this process."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = execute(import_module(f"audiograph.{command}").run, with_one_thread(command, arguments))
    return Finished(status, out.getvalue(), err.getvalue())


def refusal(command, *arguments):
    """The one line with which a command exits with status 2."""
    finished = call(command, *arguments)
    assert (finished.status, finished.out) == (2, ""), finished
    assert finished.err.count("error: ") == 1 and finished.err.splitlines()[-1].startswith("error: ")
    return finished.err.splitlines()[-1]


def spawn(command, *arguments, **options):
    line = [sys.executable, "-m", f"audiograph.{command}", *with_one_thread(command, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_audio(path, samples, rate=SAMPLE_RATE, **options):
    """`samples` are at the demo's rate, and the file at `rate`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, samples if rate == SAMPLE_RATE else soxr.resample(samples, SAMPLE_RATE, rate), rate, **options
    )
    return path


def hiss(seconds, level=0.002, seed=0):
    return np.random.default_rng(seed).normal(scale=level, size=round(seconds * SAMPLE_RATE)).astype(np.float32)


def write_esc50(root, rate=44100):
    """Three classes and three folds in the official layout."""
    rows = ["filename,fold,target,category,esc10,src_file,take"]
    for target, name in enumerate(("siren", "beeps", "hum")):
        for index in range(6):
            file = f"{index % 3 + 1}-{target}{index}-A-{target}.wav"
            write_audio(root / "audio" / file, synthesise(name, index, 5), rate)
            rows.append(f"{file},{index % 3 + 1},{target},{name},{target < 2},{target}{index},A")
    (root / "meta").mkdir()
    (root / "meta" / "esc50.csv").write_text("\n".join(rows) + "\n")
    return root


def write_tu(root, graphs=40):
    """Paths and rings of 3 to 7 nodes, whose one attribute hints at their class."""
    files, first = {"A": [], "graph_indicator": [], "graph_labels": [], "node_attributes": []}, 1
    for graph in range(graphs):
        size, is_ring = 3 + graph % 5, graph % 2
        for node in range(size - 1 + is_ring):
            ends = first + node, first + (node + 1) % size
            files["A"] += ["{}, {}".format(*ends), "{1}, {0}".format(*ends)]
        files["graph_indicator"] += [str(graph + 1)] * size
        files["node_attributes"] += [f"{is_ring + node / 10}, {node}" for node in range(size)]
        files["graph_labels"].append(str(is_ring))
        first += size
    root.mkdir(exist_ok=True)
    for part, lines in files.items():
        (root / f"TOY_{part}.txt").write_text("\n".join(lines) + "\n")
    return root


def shaken(module, seed=0):
    """Zero-initialised layers would hide faults."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for weight in module.parameters():
            weight.add_(torch.randn(weight.shape, generator=generator) * 0.2 / weight[0].numel() ** 0.25)
    return module


def untrained(recipe="demo", **changes):
    """Write `model.pool` as `model__pool`."""
    torch.manual_seed(0)
    keys = {key.replace("__", "."): value for key, value in changes.items()}
    resolved = load_recipe(recipe, keys)
    model = shaken(initial_model(ModelSpec.from_recipe(resolved, classes=tuple("abc")), resolved)).eval()
    model.recipe = resolved
    return model


def demo_waveforms():
    """Three sounds, one of them half digital silence, then a wholly silent clip."""
    waveforms = torch.from_numpy(np.stack([synthesise(name, 99) for name in ("siren", "knocks", "chirps", "hum")]))
    waveforms[2, 16000:] = waveforms[3] = 0
    return waveforms


def same_weights(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
