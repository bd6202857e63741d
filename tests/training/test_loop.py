"""What an epoch draws, and what the trainer does between and after epochs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from corpora import first_step, flat, tiny_corpus, tiny_trainer
from torch.testing import assert_close

from audiograph.datasets.corpus import Split
from audiograph.models.classifier import append_null_logit, window_logits
from audiograph.runtime.errors import InputError
from audiograph.training.examples import hold_out

NONE = np.zeros(0, int)


def fitted(trainer, on_epoch=lambda epoch: None):
    return trainer.fit(Path("state"), on_epoch)


def draws(trainer):
    return np.bincount(trainer.batches(0).flatten(), minlength=len(trainer.corpus.names))


def test_an_epoch_draws_each_audible_training_example_once():
    corpus = tiny_corpus("ababababab", audible=np.arange(10) != 3)
    assert draws(tiny_trainer(corpus, Split(np.arange(9), np.array([9])))).tolist() == [1, 1, 1, 0, 1, 1, 1, 1, 1, 0]


def test_the_order_depends_on_seed_fold_and_epoch_alone():
    order = tiny_trainer().batches(0)
    assert torch.equal(tiny_trainer(model__pool="none").batches(0), order)
    for other in (tiny_trainer().batches(1), tiny_trainer(seed=1).batches(0), tiny_trainer(fold=1).batches(0)):
        assert not torch.equal(other, order)


def test_small_data_is_gone_through_until_min_steps():
    assert draws(tiny_trainer(train__min_steps=6)).tolist() == [3] * 8


def test_balance_draws_each_class_and_the_negatives_equally_often():
    counts = draws(tiny_trainer(tiny_corpus("aaaaab--"), train__balance=True, train__min_steps=15))
    assert counts.tolist() == [4] * 5 + [20, 10, 10]


def test_weights_set_how_often_a_clip_is_drawn():
    corpus = tiny_corpus("abab", weights=np.array([0, 1, 3, 1.0]))
    assert draws(tiny_trainer(corpus, train__min_steps=5)).tolist() == [0, 4, 12, 4]


def test_much_background_makes_a_detectors_epoch_no_longer():
    assert [tiny_trainer(tiny_corpus("abab" + "-" * count), model__detect=True).steps for count in (4, 12)] == [2, 2]


def test_silence_alone_is_refused():
    with pytest.raises(InputError, match="digital silence"):
        tiny_trainer(tiny_corpus(audible=np.zeros(8, bool)))


def test_the_schedule_spans_all_epochs():
    trainer, calls = tiny_trainer(train__epochs=3), []
    trainer.optimizers.schedule = lambda *arguments: calls.append(arguments)
    assert [record["epoch"] for record in fitted(trainer)] == [1, 2, 3]
    assert calls == [(step, 6) for step in range(6)] and not trainer.model.training


def test_steps_are_augmented_anew_in_each_epoch_and_evaluation_is_not():
    trainer, heard = tiny_trainer(train__batch_size=8), []
    trainer.model.register_forward_pre_hook(lambda model, inputs: heard.append((model.training, inputs[0].sum(2) > 0)))
    for epoch in range(2):
        trainer.train_epoch(epoch)
        hold_out(trainer.model, trainer.examples, np.arange(8))
    modes, sounding = zip(*heard, strict=True)
    assert modes == (True, False, True, False)
    assert sounding[1][:, 20:40].all() and not sounding[0][:, 20:40].all()
    assert not torch.equal(sounding[0], sounding[2])


def test_held_out_logits_belong_to_their_items_windows():
    owners, audible = np.array([0, 0, 1, 2, 2, 2, 3, 3]), np.arange(8) != 4
    trainer = tiny_trainer(tiny_corpus(owners=owners, audible=audible))
    held = hold_out(trainer.model, trainer.examples, np.array([1, 2]))
    assert (held.owners.tolist(), held.audible.tolist()) == ([1, 2, 2, 2], [True, True, False, True])
    assert_close(torch.from_numpy(held.logits), trainer.model(torch.tensor(trainer.corpus.store.open()[2:6])).logits)


@pytest.mark.parametrize("settle", [True, False])
def test_settled_norms_describe_the_plain_training_clips(settle):
    trainer = tiny_trainer(split=Split(np.arange(6), NONE), train__settle_norms=settle, augment__mix=1)
    fitted(trainer)
    layer, seen = trainer.model.frame_encoder.network[0], []
    layer.convolution.register_forward_hook(lambda _, inputs, output: seen.append(output))
    trainer.model(*trainer.examples.batch(torch.arange(6)).inputs)
    assert torch.allclose(layer.norm.running_mean, seen[0].mean((0, 2, 3)), atol=1e-5) == settle


def test_a_refitted_readout_names_a_rare_class_and_leaves_noise_and_moments_alone():
    corpus, models = tiny_corpus("aaaaaaab--"), []
    for refit in (False, True):
        fitted(trainer := tiny_trainer(corpus, model__detect=True, train__refit_readout=refit, train__epochs=1))
        models.append(trainer.model)
    plain, refitted = (model(*trainer.examples.batch(torch.arange(10)).inputs) for model in models)
    shares = append_null_logit(refitted.logits).softmax(1)
    assert shares.argmax(1).tolist() == [0] * 7 + [1, 2, 2] and shares[7, 1] > 0.8
    assert (models[1](trainer.examples.noise_alone()).logits < 0).all()
    assert torch.equal(plain.moments, refitted.moments)


def test_settling_averages_over_its_batches(monkeypatch):
    monkeypatch.setattr("audiograph.training.loop.SETTLING_BATCH", 2)
    trainer, seen = tiny_trainer(), []
    layer = trainer.model.frame_encoder.network[0]
    layer.convolution.register_forward_hook(lambda _, inputs, output: seen.append(output))
    trainer.settle_norms()
    assert len(seen) == 4
    assert_close(layer.norm.running_mean, torch.cat(seen).mean((0, 2, 3)))


@pytest.mark.parametrize(("validation", "kept"), [(np.arange(4, 6), 1), (NONE, 2)])
def test_validation_picks_the_epoch_and_the_test_fold_never_does(validation, kept):
    trainer = tiny_trainer(split=Split(np.arange(4), np.arange(6, 8), validation), train__epochs=3)
    weights, measured = [], []

    def accuracy_on(items):
        measured.append(items.tolist())
        return (0.5, 0.9, 0.7)[len(weights)]

    trainer.accuracy_on = accuracy_on
    fitted(trainer, lambda epoch: weights.append(flat(trainer.model.parameters())))
    assert torch.equal(flat(trainer.model.parameters()), weights[kept])
    assert measured == [validation.tolist() or [6, 7]] * 3


def test_a_frozen_encoder_keeps_its_weights_and_statistics():
    trainer = tiny_trainer(train__init="shipped", train__encoder_lr=0)
    parts = trainer.model.frame_encoder.network, trainer.model.output
    before = [flat(part.state_dict().values()) for part in parts]
    trainer.train_epoch(0)
    after = [flat(part.state_dict().values()) for part in parts]
    assert list(map(torch.equal, before, after)) == [True, False]


def test_an_epoch_reports_the_mean_of_its_steps():
    trainer = tiny_trainer()
    trainer.step = lambda indices, step: {"loss": torch.tensor(float(step))}
    assert trainer.train_epoch(1) == {"loss": 2.5}


def test_bfloat16_changes_the_loss_a_little():
    exact, mixed = (first_step(tiny_trainer(train__precision=kind))["loss"] for kind in ("float32", "bfloat16"))
    assert 0 < abs(mixed - exact) < 0.2 * exact


def test_weighted_draws_are_shuffled():
    order = tiny_trainer(train__balance=True, train__min_steps=10).batches(0).flatten()
    assert (order.diff() < 0).sum() > 10


def test_a_resumed_run_remembers_its_best_epoch():
    first, resumed = (tiny_trainer(split=Split(np.arange(6), NONE, np.arange(6, 8))) for _ in range(2))
    first.accuracy_on, resumed.accuracy_on = lambda items: 0.9, lambda items: 0.5
    first.history.append(first.train_epoch(0) | first.measure(0))
    first.save(Path("state"))
    assert [record["validation_accuracy"] for record in fitted(resumed)] == [0.9, 0.5]
    assert torch.equal(flat(resumed.model.parameters()), flat(first.model.parameters()))


def test_a_batch_carries_its_augmented_targets_and_stale_edges():
    trainer = tiny_trainer(augment__mix=1, augment__stale_edges=True)
    torch.manual_seed(0)
    (frames, edge_frames), targets, _ = trainer.examples.batch(torch.arange(4), augment=True)
    assert (targets > 0).all() and not torch.allclose(trainer.model(frames, edge_frames)[0], trainer.model(frames)[0])


def test_a_detector_is_held_out_on_the_scores_that_it_will_predict():
    trainer = tiny_trainer(model__detect=True)
    held = hold_out(trainer.model, trainer.examples, np.arange(2))
    output = trainer.model(*trainer.examples.batch(torch.arange(2)).inputs)
    assert_close(torch.from_numpy(held.logits), window_logits(output, trainer.model.spec))
