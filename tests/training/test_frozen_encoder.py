"""Keeping a detector's classes, and scenes that are encoded once."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import call, refusal, same_weights, write_audio
from safetensors.torch import load_file

import audiograph
from audiograph.datasets.demo import SAMPLE_RATE, SOUNDS, synthesise
from audiograph.models.checkpoint import amend_checkpoint
from audiograph.models.spec import read_spec
from audiograph.training.encoded_scenes import EncodedScenes

MODEL = "fold1/model.safetensors"


@pytest.fixture
def from_detector(detector):
    keys = ["model.detect=true", "model.learned_layers=1", "model.moment_width=64", "data.kind=folder", "folds=1"]
    return ["recipe=demo", *keys, f"train.init={detector}"]


def pulses(seed):
    """A sound that the detector has never heard: its knocks, reversed and an octave up."""
    return synthesise("knocks", seed, 4)[::-2].copy()


def test_one_added_class_leaves_the_others_in_place(from_detector, detector):
    for seed in range(100, 112):
        write_audio(f"in/pulses/{seed}.wav", pulses(seed))
    keys = ["data.root=in", "train.keep_classes=true", "train.epochs=12", "train.min_steps=8", "out=run"]
    finished = call("train", *from_detector, *keys)
    assert finished.status == 0 and "untested" not in finished.err, finished.err
    model = audiograph.load(f"run/{MODEL}")
    assert model.classes == (*SOUNDS, "pulses")
    assert model.classify(pulses(99), SAMPLE_RATE).label == "pulses"
    assert [model.classify(synthesise(name, 99), SAMPLE_RATE).label for name in SOUNDS] == list(SOUNDS)
    before, after = load_file(detector), load_file(f"run/{MODEL}")
    assert all(torch.equal(before[name], after[name]) for name in before if "_encoder." in name)
    assert torch.equal(after["output.weight"][:5], before["output.weight"])
    assert len(after["training.windows"]) == len(before["training.windows"]) + 6  # so that it can be taught again


def test_kept_classes_keep_their_statistics_and_their_kind_of_score(from_detector, detector):
    for seed in range(4):
        write_audio(f"in/pulses/{seed}.wav", pulses(seed))
    amend_checkpoint(detector, Path("start.safetensors"), {"gated": False})
    keys = [*from_detector, "train.init=start.safetensors", "data.root=in", "train.keep_classes=true", "train.epochs=1"]
    for settle in ("true", "false"):
        call("train", *keys, f"train.settle_norms={settle}", f"out={settle}")
    assert same_weights(f"true/{MODEL}", f"false/{MODEL}") and not read_spec(Path("true", MODEL)).gated
    assert "would undo train.keep_classes" in refusal("train", *keys, "train.refit_readout=true")


def test_rejected_detections_teach_a_kept_class_that_has_no_clip(from_detector, detector):
    rows = ["file,start,end,label,verdict"]
    for seed in range(100, 106):
        rows.append(f"{write_audio(f'{seed}.wav', synthesise('siren', seed))},0,2,siren,absent")
        rows.append(f"{write_audio(f'p{seed}.wav', pulses(seed))},0,2,pulses,present")
    Path("reviewed.csv").write_text("\n".join(rows))
    keys = ["data.root=reviewed.csv", "train.keep_classes=true", "train.epochs=6", "train.min_steps=8", "out=run"]
    assert call("train", *from_detector, *keys, "final=true", "export=false").status == 0
    before, after = audiograph.load(detector), audiograph.load("run/final/model.safetensors")
    column = before.classes.index("siren")
    assert after.moments("100.wav").scores[:, column].max() < 0.9 * before.moments("100.wav").scores[:, column].max()


def test_a_kept_class_is_corrected_under_any_spelling(from_detector):
    for seed in range(100, 104):
        write_audio(f"in/SIREN/{seed}.wav", pulses(seed))
        write_audio(f"in/background/{seed}.wav", synthesise("hum", seed))
    call("train", *from_detector, "data.root=in", "train.keep_classes=true", "train.epochs=1", "out=run")
    assert audiograph.load(f"run/{MODEL}").classes == tuple(SOUNDS)
    assert json.loads(Path("run/metrics.json").read_text())["classes"]["siren"]["clips"] == 2


def test_keeping_needs_a_detector_of_the_same_width(from_detector, checkpoint, demo):
    keys = [*from_detector, f"data.root={demo / 'train'}", "train.keep_classes=true"]
    assert "needs a detector to start from" in refusal("train", *keys, f"train.init={checkpoint}")
    assert "model.width=32, not 16" in refusal("train", *keys, "model.width=16")


def test_encoded_scenes_are_made_once_and_change_nothing(from_detector, demo, detector, monkeypatch):
    monkeypatch.setenv("AUDIOGRAPH_CACHE", str(Path("cache").absolute()))
    encodings, encode = [], EncodedScenes.encode
    monkeypatch.setattr(EncodedScenes, "encode", lambda *arguments: encodings.append(1) or encode(*arguments))
    shutil.copytree(demo / "train", "in", ignore=shutil.ignore_patterns("[12]*"))
    keys = [*from_detector, "data.root=in", "scenes.count=64", "train.epochs=1", "train.inherit=encoder", "final=true"]
    for out in ("first", "second"):
        assert call("train", *keys, "folds=", f"out={out}").status == 0
    made = len(encodings)
    assert made == len(list(Path("first").glob("*/model.safetensors")))
    assert same_weights("first/final/model.safetensors", "second/final/model.safetensors")
    before, after = load_file(detector), load_file("first/final/model.safetensors")
    name = "graph_encoder.context.0.keys.weight"
    assert torch.cosine_similarity(before[name].flatten(), after[name].flatten(), dim=0) < 0.5  # not inherited
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith("frame_encoder."))
