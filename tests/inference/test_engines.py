"""Which engine runs a model, and exports on their own."""

import json
import shutil
from importlib.machinery import ModuleSpec
from pathlib import Path

import onnx
import pytest
import torch
from helpers import call, refusal

import audiograph
from audiograph.datasets.demo import synthesise
from audiograph.inference import engines, folder_job
from audiograph.inference.decision import Prediction
from audiograph.inference.predictor import Predictor
from audiograph.models import device
from audiograph.models.spec import checkpoint_path, read_metadata

SHIPPED = checkpoint_path(None)


def exported(change=dict, name="alone.onnx"):
    """The shipped export, with other metadata."""
    model = onnx.load(SHIPPED.with_suffix(".onnx"))
    onnx.helper.set_model_props(model, change({entry.key: entry.value for entry in model.metadata_props}))
    onnx.save(model, name)
    return name


@pytest.fixture
def machine(monkeypatch):
    """An NVIDIA driver, a torch built for `cuda`, and what that torch would choose. Returns the questions put to it."""

    def arrange(cuda, chosen):
        asked = []
        Path("version.py").write_text(f"cuda = {cuda!r}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(engines, "has_cuda_driver", lambda: True)
        monkeypatch.setattr(engines, "find_spec", lambda name: ModuleSpec(name, None, origin="__init__.py"))
        monkeypatch.setattr(device, "choose_device", lambda name: asked.append(name) or torch.device(chosen))
        monkeypatch.setattr(engines, "torch_engine", lambda *_: engines.Engine("torch", None, None, (), 1, 0.1, 1))
        return asked

    return arrange


@pytest.mark.parametrize(
    ("cuda", "chosen", "small_job", "engine", "asks_torch"),
    [
        (None, "cpu", False, "onnxruntime", False),
        ("13.0", "cpu", False, "onnxruntime", True),
        ("13.0", "cuda", False, "torch", True),
        ("13.0", "cuda", True, "onnxruntime", False),
    ],
)
def test_a_driver_alone_does_not_turn_onnxruntime_off(machine, cuda, chosen, small_job, engine, asks_torch):
    asked = machine(cuda, chosen)
    assert (Predictor(None, "auto", small_job=small_job).engine.name, bool(asked)) == (engine, asks_torch)


def test_the_build_of_torch_is_read_rightly():
    assert engines.torch_has_cuda() == bool(torch.version.cuda)


@pytest.mark.parametrize("mode", ["clips", "events"])
def test_an_export_alone_gives_its_checkpoints_rows(demo, mode):
    common = ("predict", f"input={demo / 'new'}", f"mode={mode}", "threshold=0.1", "device=cpu")
    expected = call(*common).rows
    with_recipe = exported(lambda about: about | {"checkpoint": json.dumps(read_metadata(SHIPPED))}, "new.ONNX")
    assert expected and call(*common, f"checkpoint={exported()}").rows == expected
    assert call(*common, f"checkpoint={with_recipe}").rows == expected


def test_an_export_of_format_1_works_alone(demo):
    """It has neither the recipe, nor nodes or moments."""
    model = onnx.load(SHIPPED.with_suffix(".onnx"))
    about = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, {key: about[key] for key in about.keys() - {"checkpoint", "step_seconds"}})
    del model.graph.output[2:]
    onnx.save(model, "old.onnx")
    path = demo / "new/siren_1.wav"
    scores = [each.classify(path, threshold=0).confidence for each in map(audiograph.load, ("old.onnx", None))]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    with pytest.raises(audiograph.InputError, match="no output nodes"):
        Predictor("old.onnx", "cpu", outputs=["nodes"])
    shutil.copy(SHIPPED, "old.safetensors")
    assert Predictor("old.safetensors", "cpu", outputs=["nodes"]).engine.name == "torch"


def test_what_an_export_alone_cannot_do(demo):
    def with_recipe(**changes):
        return exported(lambda about: about | {"checkpoint": json.dumps(read_metadata(SHIPPED) | changes)})

    def cause(checkpoint, *arguments):
        return refusal("predict", f"input={demo / 'new'}", f"checkpoint={checkpoint}", *arguments)

    Path("text.onnx").write_text("no model")
    assert "not a usable export" in cause("text.onnx")
    assert "not written by audiograph" in cause(exported(lambda _: {}))
    assert "damaged" in cause(with_recipe(classes=["one"], event_thresholds=[]))
    assert "upgrade" in cause(with_recipe(format_version=99))
    assert "runs on the CPU" in cause(exported(), "device=cuda")
    assert "an export already" in refusal("export", "checkpoint=alone.onnx", "out=b.onnx")
    with pytest.raises(audiograph.InputError, match="explain needs"):
        audiograph.load("alone.onnx").explain(demo / "new/siren_1.wav")


def test_a_model_explains_itself(checkpoint, demo):
    explanation = audiograph.load(checkpoint).explain(demo / "new/siren_1.wav", start=0)
    assert explanation.prediction.label == "siren"


def test_a_model_searches_a_folder(checkpoint, demo):
    hits = audiograph.load(checkpoint).search(synthesise("siren", 99), demo / "new", 16000, top=2)
    assert sorted(hit.file for hit in hits) == ["siren_1.wav", "siren_2.wav"]


def test_a_cluster_is_asked_for_the_device_that_the_driver_may_lack(demo, monkeypatch):
    asked = []

    def run_jobs(work, jobs, workers, cluster, device, threads):
        asked.append((device, threads))
        return ([[Prediction(0, 1, "", 0)] for _ in job] for job in jobs)

    monkeypatch.setattr(folder_job, "run_jobs", run_jobs)
    assert len(call("predict", f"input={demo / 'new'}", "cluster=auto", "device=cuda").rows) == 10
    assert asked == [("cuda", 1)]
