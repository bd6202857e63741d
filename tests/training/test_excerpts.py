"""Training on excerpts of each window."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from corpora import FRAMES, first_step, flat, tiny_trainer
from helpers import refusal

from audiograph.audio.augment import excerpt
from audiograph.models.poolings import POOLINGS
from audiograph.training import folds


def test_an_excerpt_is_a_run_of_frames_that_holds_the_sound():
    torch.manual_seed(0)
    power = (torch.arange(100.0) * 1e-20)[None, :, None].repeat(200, 1, 3)  # each frame says which it is
    power[:, 97, 1] = 1
    cut = excerpt(power, 10)
    steps = (cut[..., 0] * 1e20).round()
    assert (steps.diff() % 100 == 1).all() and (cut.amax((1, 2)) == 1).all()
    assert len(steps[:, 0].unique()) == 8


@pytest.mark.parametrize(
    "changes",
    [{"model__pool": pool} for pool in POOLINGS]
    + [{"encoder__kind": "identity", "encoder__stack": 3}, {"model__learned_layers": 1, "model__assign_x": "position"}],
)
def test_every_method_takes_the_smaller_graph(changes):
    assert first_step(tiny_trainer(augment__excerpt=0.5, augment__hiss=1, **changes))["loss"].isfinite()


def test_the_last_epochs_and_evaluation_take_whole_windows():
    trainer, lengths = tiny_trainer(augment__excerpt=0.5, train__epochs=10), []
    trainer.model.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    assert trainer.examples.batch(torch.arange(2)).inputs[0].shape[1] == FRAMES
    before = trainer.update = lambda indices: trainer.run_step(indices)
    for epoch in range(10):
        trainer.train_epoch(epoch)
    assert lengths == [20] * 18 + [FRAMES] * 2
    assert trainer.update is not before  # a CUDA graph must be captured again


def test_the_estimate_counts_the_slower_epochs_on_whole_windows(monkeypatch):
    monkeypatch.setattr(folds, "step_seconds", lambda trainer: 1 if trainer.examples.excerpt_frames else 11)
    job = SimpleNamespace(trainer=lambda: tiny_trainer(augment__excerpt=0.5), epochs=10, epochs_done=lambda: 0)
    steps = job.trainer().steps
    assert folds.estimate_seconds([job], 1) == pytest.approx((9 * 1 + 11) * steps * folds.WITH_EVALUATION)


def test_a_run_resumed_among_the_whole_windows_ends_alike():
    straight, stopped, resumed = (tiny_trainer(augment__excerpt=0.5, train__epochs=11) for _ in range(3))
    straight.fit(Path("unused"), lambda _: None)
    stopped.history = [stopped.train_epoch(epoch) for epoch in range(10)]
    stopped.save(Path("state"))
    resumed.fit(Path("state"), lambda _: None)
    assert torch.equal(flat(straight.model.parameters()), flat(resumed.model.parameters()))


@pytest.mark.parametrize(("key", "cause"), [("model.detect=true", "model.detect=false"), ("audio.window=1", "longer")])
def test_an_excerpt_that_cannot_be_taken_is_refused(key, cause):
    assert cause in refusal("train", "recipe=demo", "augment.excerpt=1.5", key)
