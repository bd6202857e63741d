"""What a run may replace, and how it recovers from damage."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import call, hiss, refusal, same_weights, write_audio

import audiograph
from audiograph.config.lookup import load_recipe
from audiograph.datasets import cache
from audiograph.evaluation import heldout, scenes
from audiograph.models import onnx_export
from audiograph.models.spec import read_spec
from audiograph.models.tensor_files import read_header
from audiograph.runtime.files import content_hash
from audiograph.training import loop
from audiograph.training.setup import prepare

FINAL = Path("run/final/model.safetensors")
STUDY = ["grid.loss.link=0,1", "folds=1"]


def metrics():
    return json.loads(Path("run/metrics.json").read_text())


def zero_from(path, start):
    content = path.read_bytes()
    path.write_bytes(content[:start].ljust(len(content), b"\0"))


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "zeros": lambda path: zero_from(path, 0),
    "zeros after the header": lambda path: zero_from(path, read_header(path).data_start if "safe" in path.name else 9),
}


@pytest.mark.parametrize(
    ("command", "name"),
    [("train", "run.json"), ("train", "metrics.json"), ("train", "final/a.wav"), ("ablate", "results.json")],
)
def test_another_programs_files_are_never_replaced(tiny, command, name):
    theirs = Path("run", name)
    theirs.parent.mkdir(parents=True)
    theirs.write_text('{"format_version": 1, "recipe": "soup"}')
    keys = STUDY if command == "ablate" else []
    assert "choose another out" in refusal(command, *tiny, *keys, "overwrite=true")
    assert "soup" in theirs.read_text() and len(list(Path("run").iterdir())) == 1


def test_overwrite_removes_only_what_we_wrote_and_never_an_input(tiny):
    call("train", *tiny)
    Path("run/final/notes.txt").write_text("mine")
    shutil.copy(FINAL, "run/final/start.safetensors")
    shutil.copytree("in", "run/fold7")
    Path("link").symlink_to(FINAL)
    for start in (FINAL, "link", "run"):
        assert "never replaced" in refusal("train", *tiny, f"train.init={start}", "overwrite=true")
    assert same_weights(FINAL, "run/final/start.safetensors")

    keys = ["data.root=run/fold7", "train.init=run/final/start.safetensors", "overwrite=true"]
    assert call("train", *tiny, *keys).status == 0
    assert Path("run/final/notes.txt").read_text() == "mine"
    assert len(list(Path("run/fold7").rglob("*.wav"))) == 8 and not Path("run/fold1").exists()
    assert not same_weights(FINAL, "run/final/start.safetensors")


def test_a_replaced_study_keeps_the_users_files(tiny):
    call("ablate", *tiny, *STUDY)
    old = min(Path("run/arms").iterdir())
    (old / "seed0/fold1/notes.txt").write_text("mine")
    assert "is not a run" in refusal("train", *tiny, "overwrite=true")
    assert call("ablate", *tiny, "grid.loss.entropy=0,1", "folds=1", "overwrite=true").status == 0
    assert [path.name for path in old.rglob("*") if path.is_file()] == ["notes.txt"]
    assert len(list(Path("run/arms").iterdir())) == 3 and "entropy" in Path("run/results.json").read_text()


def test_a_run_from_a_newer_release_asks_for_an_upgrade(tiny):
    call("train", *tiny, "folds=1")
    stored = json.loads(Path("run/run.json").read_text())
    stored["recipe"]["train"]["warmup"] = 3
    Path("run/run.json").write_text(json.dumps(stored))
    assert "newer audiograph; upgrade" in refusal("train", *tiny)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damaged_files_are_made_again(tiny, damage):
    call("train", *tiny)
    shutil.copytree("run", "whole")
    for names, models in ((["fold1/heldout.safetensors", "fold2/predictions.csv"], 0), (["fold1/history.json"], 1)):
        for name in names:
            damage(Path("run", name))
        assert f"{models} of 3 models to train" in call("train", *tiny).err
    shutil.copy(FINAL, "run/fold2/state.safetensors")
    for name in ("fold2/model", "fold2/state", "final/model"):
        damage(Path(f"run/{name}.safetensors"))
    assert "fold2/model.safetensors is damaged" in call("train", *tiny).err
    assert all(same_weights(path, Path("run", *path.parts[1:])) for path in Path("whole").rglob("*.safetensors"))
    for name in ("metrics.json", "fold2/predictions.csv"):
        assert Path("run", name).read_text() == Path("whole", name).read_text()


def test_a_state_that_is_zero_only_at_its_end_is_not_resumed(tiny, monkeypatch):
    keys, real = [*tiny, "folds=1", "train.epochs=2"], loop.Trainer.save

    def save_and_stop(self, path):
        real(self, path)
        zero_from(path, path.stat().st_size - 4096)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
        patch.setattr(loop.Trainer, "save", save_and_stop)
        assert call("train", *keys).status == 130
    assert "state.safetensors is damaged" in call("train", *keys).err


def frames():
    return prepare(load_recipe("demo", {"data.root": "in"}), None, torch.device("cpu"))[0].store


@pytest.mark.parametrize("suffix", [".f32", ".json"])
def test_a_damaged_cache_is_rebuilt(tiny, suffix):
    store = frames()
    whole = store.path.read_bytes()
    for damage in DAMAGE.values():
        damage(store.path.with_suffix(suffix))
        assert frames().path.read_bytes() == whole


def test_a_cache_is_kept_while_a_run_may_use_it(tiny):
    first = frames()
    write_audio("in/siren/new.wav", hiss(1))
    second = frames()
    assert (len(first.open()), len(second.open())) == (8, 9)
    while cache.LEASES:  # as when the process ends
        cache.LEASES.popitem()[1].release()
    assert frames() == second and not first.path.exists()


def test_the_final_model_follows_the_folds_as_they_come_in(tiny, monkeypatch):
    exports = []

    def export(model, out):
        exports.append(out.write_text(content_hash(model)))

    monkeypatch.setattr(onnx_export, "export_onnx", export)
    # A model trained for one step would get the same values from any folds.
    monkeypatch.setattr(heldout, "fit_temperature", lambda folds, *_: 1 + len(folds) / 2)
    monkeypatch.setattr(scenes, "best_thresholds", lambda curves: np.array([0.4, 0.3]) * len(curves))
    keys = [*tiny, "model.detect=true", "model.moment_width=8", "thresholds.clips=0.3", "export=true"]
    specs = []
    for folds in ("folds=1", "folds=1,2", "folds=1,2"):
        finished = call("train", *keys, folds, "final=true")
        specs.append(spec := read_spec(FINAL))
        calibration, detection = metrics()["calibration"], metrics()["detection"]
        assert (spec.temperature, spec.clip_threshold) == (calibration["temperature"], calibration["clip_threshold"])
        assert spec.event_thresholds == tuple(detection["thresholds"].values())
        assert FINAL.with_suffix(".onnx").read_text() == content_hash(FINAL)
        assert f"event F1 {detection['f1']:.1%} on {detection['scenes']} scenes mixed" in finished.err
    assert specs[0] != specs[1] == specs[2] and len(exports) == 2


def test_a_model_that_cannot_be_exported_is_no_error(tiny):
    finished = call("train", *tiny, "folds=1", "final=true", "model.pool=eigenpool", "model.modes=2", "export=true")
    assert finished.status == 0 and "not exported" in finished.err and not FINAL.with_suffix(".onnx").exists()


def test_paths_that_are_not_utf8(tiny):
    out = os.fsdecode(b"caf\xe9")
    assert call("train", *tiny, f"out={out}").status == 0
    assert len(call("predict", "input=in", f"checkpoint={out}/final/model.safetensors").rows) == 8


def test_an_unreadable_class_folder_is_named(tiny, monkeypatch):
    real = os.scandir

    def scandir(path):  # permissions do not hold for root
        if str(path).endswith("knocks"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert "knocks cannot be read (no permission)" in refusal("train", *tiny)


def test_training_exports_a_model_that_predicts_alone(tiny):
    assert call("train", *tiny, "folds=1", "final=true", "export=true").status == 0
    export = FINAL.with_suffix(".onnx")
    written = export.stat().st_mtime_ns
    assert audiograph.load(FINAL, device="cpu").engine.name == "onnxruntime"
    assert audiograph.load(export).spec == read_spec(FINAL)
    call("train", *tiny, "folds=1", "final=true", "export=true")
    assert export.stat().st_mtime_ns == written
