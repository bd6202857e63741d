import copy

import pytest
import torch
from helpers import call, demo_waveforms, refusal, untrained
from torch.testing import assert_close

from audiograph.audio.augment import Augmenter
from audiograph.training.objective import losses

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
POOLS = ["diffpool", "eigenpool", "none", "set2set", "sortpool", "random"]


@pytest.mark.parametrize("pool", [pool for pool in POOLS if pool != "eigenpool"])
def test_a_step_stays_on_its_device_and_reads_no_value(pool):
    """Meta tensors have no values and mix with no other device, so a stall or a stray CPU tensor raises."""
    model = untrained("esc50", model__pool=pool, loss__link=1, loss__entropy=1).train().to("meta")
    recipe = model.recipe
    frames = model.frontend(torch.empty(4, recipe.audio.samples, device="meta"))
    frames, targets, _ = Augmenter(recipe.augment, frames)(frames, torch.empty(4, 3, device="meta"))
    losses(model(frames), targets, recipe, False)["loss"].backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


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
