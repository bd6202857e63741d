"""An ensemble is its members: trained apart, heard together."""

from pathlib import Path

import numpy as np
import pytest
import torch
from corpora import tiny_trainer
from helpers import call, demo_waveforms, refusal, untrained
from torch.testing import assert_close

import audiograph
from audiograph.config.lookup import load_recipe
from audiograph.models.checkpoint import load_checkpoint
from audiograph.models.classifier import AudioClassifier, build
from audiograph.models.size import check_size
from audiograph.models.spec import ModelSpec
from audiograph.training.objective import losses


def test_its_logits_are_the_mean_of_different_members():
    model = untrained(model__members=3)
    frames = model.frontend(demo_waveforms())
    first, *others = (AudioClassifier.forward(member, frames) for member in (model, *model.others))
    assert_close(model(frames).logits, (first.logits + others[0].logits + others[1].logits) / 3)
    assert_close(model(frames).embedding, first.embedding)
    assert not torch.allclose(first.logits, others[0].logits, atol=0.1)


def test_a_member_learns_from_its_own_batch_as_if_it_were_alone():
    trainer = tiny_trainer(model__members=2, loss__link=1, augment__stale_edges=True)
    (frames, edge_frames), targets, _ = trainer.examples.batch(torch.tensor([0, 2, 4, 6, 1, 3, 5, 7]), augment=True)
    assert targets.argmax(2).tolist() == [[0] * 4, [1] * 4]
    [other] = trainer.model.others

    def gradients(output, targets):
        return torch.autograd.grad(losses(output, targets, trainer.recipe, False)["loss"], list(other.parameters()))

    together = gradients(trainer.model(frames, edge_frames), targets)
    assert_close([2 * part for part in together], list(gradients(other(frames[1], edge_frames[1]), targets[1])))


def test_each_member_sees_every_clip_in_its_own_order():
    first, second = (order.flatten().tolist() for order in tiny_trainer(model__members=2).batches(0).chunk(2, dim=1))
    assert first != second and sorted(first) == sorted(second) == list(range(8))


def test_no_members_class_layer_goes_to_muon():
    trainer = tiny_trainer(model__members=3)
    assert list(trainer.model.class_layers()) == ["output", "others.0.output", "others.1.output"]


def test_it_trains_exports_and_explains(demo, no_figures):
    keys = ("recipe=demo", f"data.root={demo / 'train'}", "model.members=2", "augment.excerpt=1", "folds=1")
    assert call("train", *keys, "out=run").status == 0
    checkpoint, waveforms = Path("run/fold1/model.safetensors"), demo_waveforms()
    expected = load_checkpoint(checkpoint).score_waveform(waveforms).scores.detach()
    assert call("export", f"checkpoint={checkpoint}", "out=m.onnx", f"quantise={demo}").status == 0
    for model, tolerance in ((checkpoint, 1e-4), ("m.onnx", 0.03)):
        np.testing.assert_allclose(audiograph.load(model).engine.score(waveforms.numpy())[0], expected, atol=tolerance)
    assert audiograph.load(checkpoint).explain(demo / "new/siren_1.wav").prediction.label == "siren"


@pytest.mark.parametrize("key", ["model.detect=true", "train.init=shipped", "encoder.kind=pretrained", "data.kind=tu"])
def test_what_cannot_be_an_ensemble_is_refused(key):
    assert "model.members needs" in refusal("train", "recipe=demo", "model.members=2", key)


def test_every_member_counts_towards_the_size():
    assert check_size(load_recipe("demo", {"model.members": 5})) == 5 * check_size(load_recipe("demo"))


def test_the_long_recipe_has_under_a_million_parameters():
    model = build(ModelSpec.from_recipe(load_recipe("esc50_long"), classes=tuple(map(str, range(50)))))
    assert 450_000 < sum(weight.numel() for weight in model.parameters()) <= 1_000_000
