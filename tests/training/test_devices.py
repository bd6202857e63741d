import copy
from importlib import import_module

import numpy as np
import pytest
import soundfile
import torch
from corpora import tiny_corpus, tiny_model, tiny_recipe
from helpers import AUGMENTATIONS, call, demo_waveforms, refusal, untrained
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from audiograph.datasets.clips import Event
from audiograph.datasets.corpus import TimedWindow
from audiograph.models.poolings import POOLINGS
from audiograph.training.examples import FrameExamples
from audiograph.training.loop import Trainer
from audiograph.training.objective import losses

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
POOLS = list(POOLINGS)
AUGMENTED = {f"augment__{key}": 0.2 for key in AUGMENTATIONS}


class Recorder(TorchDispatchMode):
    """Lists each operation with what a CUDA graph would freeze of it: its shapes and its plain numbers."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.namespace == "aten":
            arguments = tree_leaves((args, kwargs))
            assert all(part.is_meta for part in arguments if torch.is_tensor(part)), f"{operation} reads the host"
            self.operations.append((operation, [getattr(part, "shape", part) for part in arguments]))
        # Fused AdamW has no meta kernel, and returns nothing.
        return None if operation.overloadpacket is torch.ops.aten._fused_adamw_ else operation(*args, **kwargs or {})


@pytest.fixture
def meta_trainer(monkeypatch, tmp_path):
    """Builds trainers whose model and data lie on the meta device, as they would on a GPU."""
    construct = FrameExamples.__init__

    def resident(self, *arguments):
        construct(self, *arguments)
        self.frames, self.index_device = torch.empty(self.frames.shape, device="meta"), self.device
        self.targets, self.owners = self.targets.to("meta"), self.owners.to("meta")

    monkeypatch.setattr(FrameExamples, "__init__", resident)
    monkeypatch.setattr(import_module("torch.optim.adam"), "_device_dtype_check_for_fused", lambda weight: None)
    soundfile.write(room := tmp_path / "room.wav", np.eye(1, 400)[0], 4000)
    corpus = tiny_corpus("aabb--", [TimedWindow(0, room, (Event(0, 1, "a"),), (), False)], rooms=[room])

    def build(**changes):
        recipe = tiny_recipe(**changes)
        return Trainer(tiny_model(recipe, corpus).to("meta"), recipe, corpus, corpus.splits[1], 2)

    return build


def recorded_step(trainer, step):
    indices = trainer.batches(0)[0]
    update, recorder = trainer.update, Recorder()

    def recorded(indices):
        with recorder:
            return update(indices)

    trainer.update = recorded
    assert trainer.step(indices, step)["loss"].is_meta
    trainer.update = update
    return recorder.operations


@pytest.mark.parametrize("pool", POOLS)
def test_a_step_stays_on_its_device_and_reads_no_value(meta_trainer, pool):
    """Meta tensors have no values, so whatever would stall a GPU raises."""
    trainer = meta_trainer(model__pool=pool, loss__link=1, loss__entropy=1, **AUGMENTED if pool == "none" else {})
    recorded_step(trainer, 0)
    assert not trainer.model.needs_eigensolver()
    assert sum(len(part.state) for part in trainer.optimizers.parts) == len(list(trainer.model.parameters()))


def test_so_does_an_ensembles_step_on_excerpts(meta_trainer):
    trainer = meta_trainer(model__members=2, augment__excerpt=1, **AUGMENTED)
    _, second, third = (recorded_step(trainer, step) for step in range(3))
    assert second == third


def test_a_detectors_steps_are_all_alike_so_that_one_can_be_replayed(meta_trainer):
    trainer = meta_trainer(model__detect=True, model__learned_layers=1, model__weigh_readout=True, **AUGMENTED)
    _, second, third = (recorded_step(trainer, step) for step in range(3))
    assert second == third


@needs_cuda
@pytest.mark.parametrize("pool", POOLS)
def test_cuda_equals_cpu(pool, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    cpu = untrained(model__pool=pool, model__modes=2, loss__link=1).train(pool == "set2set")
    cuda, waveforms = copy.deepcopy(cpu).cuda(), demo_waveforms()[:2]
    outputs = [model(model.frontend(waveforms.to(model.device))) for model in (cpu, cuda)]
    assert_close(outputs[1].logits.cpu(), outputs[0].logits, atol=1e-3, rtol=1e-3)
    for output in outputs:
        losses(output, torch.eye(3)[:2].to(output.logits), cpu.recipe, False)["loss"].backward()
    for ours, theirs in zip(cpu.parameters(), cuda.parameters(), strict=True):
        assert_close(theirs.grad.cpu(), ours.grad, atol=1e-2, rtol=1e-2)


@needs_cuda
@pytest.mark.parametrize(
    "keys",
    [
        ["model.pool=diffpool"],
        ["model.pool=eigenpool"],
        ["model.detect=true", "model.learned_layers=1", "train.min_steps=20"],
        ["model.members=2", "augment.excerpt=1"],
        ["train.compile=true"],
    ],
)
def test_a_model_trained_on_cuda_predicts_on_a_cpu(demo, keys):
    assert (
        call("train", "recipe=demo", f"data.root={demo / 'train'}", "folds=1", "device=cuda", "out=run", *keys).status
        == 0
    )
    arguments = [f"input={demo / 'new'}", "checkpoint=run/fold1/model.safetensors"]
    for device in ("cpu", "cuda"):
        assert all(
            row["file"].startswith(row["label"] + "_") for row in call("predict", *arguments, f"device={device}").rows
        )


def test_a_missing_gpu_is_named_before_any_work():
    device = f"cuda:{torch.cuda.device_count()}"
    assert "CUDA GPUs; use device=cpu" in refusal("train", "recipe=folder", "data.root=nowhere", f"device={device}")
