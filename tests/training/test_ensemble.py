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


def test_a_member_learns_as_if_it_were_alone():
    trainer = tiny_trainer(model__members=2, loss__link=1)
    inputs, targets, _ = trainer.examples.batch(torch.arange(4))
    model = trainer.model.eval()
    [other] = model.others
    together, alone = (
        torch.autograd.grad(losses(each(*inputs), targets, trainer.recipe, False)["loss"], list(other.parameters()))
        for each in (model, other)
    )
    assert_close([2 * gradient for gradient in together], list(alone))


def test_no_members_class_layer_goes_to_muon():
    trainer = tiny_trainer(model__members=3)
    assert list(trainer.model.class_layers()) == ["output", "others.0.output", "others.1.output"]


def test_it_trains_exports_and_explains(demo, no_figures):
    keys = ("recipe=demo", f"data.root={demo / 'train'}", "model.members=2", "folds=1", "train.epochs=12", "out=run")
    assert call("train", *keys).status == 0
    checkpoint, waveforms = Path("run/fold1/model.safetensors"), demo_waveforms()
    expected = load_checkpoint(checkpoint).score_waveform(waveforms).scores.detach()
    assert call("export", f"checkpoint={checkpoint}", "out=m.onnx", f"quantise={demo}").status == 0
    for model, tolerance in ((checkpoint, 1e-4), ("m.onnx", 0.03)):
        np.testing.assert_allclose(audiograph.load(model).engine.score(waveforms.numpy())[0], expected, atol=tolerance)
    assert audiograph.load(checkpoint).explain(demo / "new/siren_1.wav").prediction.label == "siren"


@pytest.mark.parametrize("key", ["model.detect=true", "train.init=shipped", "encoder.kind=pretrained", "data.kind=tu"])
def test_what_cannot_be_an_ensemble_is_refused(key):
    assert "an ensemble (model.members) needs" in refusal("train", "recipe=demo", "model.members=2", key)


def test_every_member_counts_towards_the_size():
    assert check_size(load_recipe("demo", {"model.members": 5})) == 5 * check_size(load_recipe("demo"))


def test_the_long_recipe_has_under_a_million_parameters():
    model = build(ModelSpec.from_recipe(load_recipe("esc50_long"), classes=tuple(map(str, range(50)))))
    assert 900_000 < sum(weight.numel() for weight in model.parameters()) <= 1_000_000
