"""Tiny corpora of made-up mel power and their trainers, with no audio to decode."""

from pathlib import Path

import numpy as np
import torch
from helpers import shaken

from audiograph.audio.reading import Source
from audiograph.config.keys import validate
from audiograph.config.recipe import Recipe
from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import Corpus, FrameStore, Split, target_matrix
from audiograph.models.classifier import build
from audiograph.models.spec import ModelSpec
from audiograph.training.loop import Trainer

FRAMES, BANDS, STEPS = 80, 16, 20  # of a window of 2 s
TINY = {
    "audio": {"sample_rate": 4000, "window": 2, "fft": 128, "hop": 100, "mels": BANDS},
    "encoder": {"channels": (4, 4), "time_strides": (2, 2), "mel_strides": (2, 2)},
    "model": {"width": 16, "layers": 1, "assign_width": 8, "moment_width": 16, "head_dropout": 0},
    "train": {"epochs": 2, "batch_size": 4, "precision": "float32"},
}
CLEAN_SCENES = {"scenes__sounds": "1"} | {
    f"scenes__{key}": 0 for key in ("crop", "empty", "background", "rooms", "microphones")
}


def tiny_recipe(**changes):
    """Write `model.pool` as `model__pool`."""
    keys = {f"{section}.{key}": value for section, values in TINY.items() for key, value in values.items()}
    return validate(Recipe, keys | {key.replace("__", "."): value for key, value in changes.items()})


def tiny_corpus(labels="abababab", timed=(), **fields):
    """An item for each letter, where `-` has no label, then the `timed` windows. Odd items are fold 2.

    Example i sounds in band i alone, from 0.5 to 1 s, so what is heard tells where it came from.
    """
    count = len(labels) + len(timed)
    frames = np.zeros((count, FRAMES, BANDS), np.float32)
    frames[np.arange(count), 20:40, np.arange(count)] = np.random.default_rng(0).uniform(1, 2, (count, 20))
    frames.tofile("frames.f32")
    items, names = np.arange(len(labels)), [f"{index}.wav" for index in range(len(labels))]
    classes, labels = tuple(sorted(set(labels) - {"-"})), [tuple(label.strip("-")) for label in labels]
    usual = {
        "names": names,
        "groups": names,
        "classes": classes,
        "targets": target_matrix(labels, classes),
        "splits": {1: Split(items[1::2], items[::2]), 2: Split(items[::2], items[1::2])},
        "store": FrameStore(Path("frames.f32").absolute(), frames.shape),
        "owners": items,
        "audible": np.ones(len(labels), bool),
        "digest": "",
        "clips": [Clip(name, Source(Path(name)), own, name) for name, own in zip(names, labels, strict=True)],
        "timed": [window._replace(example=index) for index, window in enumerate(timed, len(labels))],
    }
    return Corpus(**usual | fields)


def tiny_model(recipe, corpus):
    torch.manual_seed(0)
    return shaken(build(ModelSpec.from_recipe(recipe, classes=corpus.classes, multi_label=corpus.multi_label)))


def tiny_trainer(corpus=None, split=None, fold=0, **changes):
    """It trains on every item, unless there is a `split`."""
    corpus, recipe = corpus or tiny_corpus(), tiny_recipe(**changes)
    split = split or Split(np.arange(len(corpus.names)), np.zeros(0, int))
    return Trainer(tiny_model(recipe, corpus), recipe, corpus, split, fold + 1)


def first_step(trainer):
    """The terms of its loss."""
    torch.manual_seed(0)
    trainer.model.train()
    return trainer.step(trainer.batches(0)[0], 0)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
