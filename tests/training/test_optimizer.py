"""Muon against its definition, which weights it gets, and the schedule."""

import numpy as np
import pytest
import torch
from corpora import first_step, flat, tiny_corpus, tiny_model, tiny_recipe, tiny_trainer
from torch.testing import assert_close

from audiograph.models.encoders.conv import ConvEncoder
from audiograph.training.optimizer import Muon, Optimizers

SHAPES = [(6, 10), (10, 6), (7, 7), (8, 3, 3, 2), (20, 2, 3)]


def orthogonalised(update):
    """Newton-Schulz applies one odd polynomial to each singular value (Jordan et al. 2024)."""
    left, values, right = torch.linalg.svd(update.flatten(1).double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).view(update.shape).float()


def optimizers_for(**changes):
    """The optimisers, and by name each weight's optimiser, peak rate and decay."""
    recipe = tiny_recipe(**changes)
    model = tiny_model(recipe, tiny_corpus("abcdefghijklmnop"))
    optimizers, names = Optimizers(model, recipe.train, False), {w: name for name, w in model.named_parameters()}
    found = [
        (names[weight], (type(part).__name__, group["peak"], group["weight_decay"]))
        for part in optimizers.parts
        for group in part.param_groups
        for weight in group["params"]
    ]
    assert sorted(name for name, _ in found) == sorted(names.values())
    return optimizers, dict(found)


def test_muon_follows_its_definition():
    torch.manual_seed(0)
    expected, momenta = [torch.randn(shape) for shape in SHAPES], [torch.zeros(shape) for shape in SHAPES]
    weights = [weight.clone() for weight in expected]
    weights[3] = weights[3].contiguous(memory_format=torch.channels_last)
    muon = Muon([{"params": weights, "lr": torch.tensor(0.1), "weight_decay": 0.3}], torch.float32)
    for _ in range(3):
        for weight, wanted, momentum in zip(weights, expected, momenta, strict=True):
            weight.grad = torch.randn_like(weight)
            momentum.mul_(0.95).add_(weight.grad)
            wanted.mul_(1 - 0.1 * 0.3).sub_(0.1 * orthogonalised(weight.grad + 0.95 * momentum))
        muon.step()
    assert_close(weights, expected, atol=1e-4, rtol=0)


def test_the_padded_batch_of_a_gpu_equals_one_matrix_at_a_time():
    class OnGpu(torch.Tensor):
        is_cpu = False

    torch.manual_seed(0)
    matrices = [torch.randn(shape).flatten(1) * 10**index for index, shape in enumerate(SHAPES)] + [torch.zeros(4, 5)]
    muon = Muon([{"params": matrices}], torch.float32)
    padded = muon.orthogonal([matrix.as_subclass(OnGpu) for matrix in matrices])
    assert len({matrix.untyped_storage().data_ptr() for matrix in padded}) == 1
    assert_close([matrix.as_subclass(torch.Tensor) for matrix in padded], muon.orthogonal(matrices), atol=1e-4, rtol=0)


def test_muon_takes_hidden_matrices_and_only_matrices_decay():
    _, groups = optimizers_for(model__detect=True, train__lr=0.5, train__weight_decay=0.1)
    assert groups["frame_encoder.projection.linear.weight"] == ("Muon", 2.5, 0.1)
    for name in ("output.weight", "moment_head.output.weight", "frame_encoder.network.0.convolution.weight"):
        assert groups[name] == ("AdamW", 0.5, 0.1)
    assert groups["output.bias"] == ("AdamW", 0.5, 0)
    assert {kind for kind, _, _ in optimizers_for(train__optimizer="adamw")[1].values()} == {"AdamW"}


@pytest.mark.parametrize(("init", "peak"), [("scratch", 1), ("shipped", 0.25)])
def test_only_an_encoder_that_starts_trained_gets_its_own_rate(init, peak):
    _, groups = optimizers_for(train__init=init, train__lr=1, train__encoder_lr=0.25)
    assert (groups["frame_encoder.network.0.convolution.weight"][1], groups["output.weight"][1]) == (peak, 1)


def test_the_rate_rises_to_its_peak_and_falls_to_zero_in_straight_lines():
    optimizers, _ = optimizers_for()
    # A replayed CUDA graph reads these very tensors.
    rates = [(group["lr"], group["peak"]) for part in optimizers.parts for group in part.param_groups]
    factors = []
    for step in range(200):
        optimizers.schedule(step, 200)
        factors.append([rate.item() / peak for rate, peak in rates])
    assert np.ptp(factors, axis=1).max() < 1e-6
    curve = np.array(factors)[:, 0]
    top = curve.argmax()
    assert 5 < top < 50 and curve[top] == pytest.approx(1)
    assert curve[: top + 1] == pytest.approx(np.arange(1, top + 2) / (top + 1))
    assert curve[top + 1 :] == pytest.approx(np.linspace(curve[top + 1], 0, 200 - top)[:-1])


def test_a_restored_optimiser_takes_the_same_next_step():
    original, restored = tiny_trainer(), tiny_trainer()
    first_step(original)
    restored.model.load_state_dict(original.model.state_dict())
    restored.optimizers.load_state_dict(original.optimizers.state_dict())
    for trainer in (original, restored):
        first_step(trainer)
    assert torch.equal(flat(restored.model.parameters()), flat(original.model.parameters()))
    assert all(weight.grad is None for weight in original.model.parameters())


def test_a_pretrained_encoder_is_fine_tuned_by_adamw(monkeypatch):
    name, wide = "frame_encoder.network.1.convolution.weight", {"encoder__channels": (16, 16)}
    assert optimizers_for(**wide)[1][name][0] == "Muon"
    monkeypatch.setattr(ConvEncoder, "comes_trained", True)
    assert optimizers_for(**wide, train__lr=1, train__encoder_lr=0.25)[1][name][:2] == ("AdamW", 0.25)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_muon_computes_large_matrices_in_the_precision_asked_for(precision):
    muon = tiny_trainer(train__precision=precision).optimizers.parts[1]
    assert muon.orthogonal([torch.eye(16, 1024)])[0].dtype == getattr(torch, precision)
