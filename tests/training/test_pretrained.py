"""The pretrained path, on small randomly initialised networks."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import call, demo_waveforms, read_csv, refusal
from safetensors.torch import load_file, save_file

from audiograph.audio.shift import shift
from audiograph.config.lookup import load_recipe
from audiograph.models.checkpoint import load_checkpoint
from audiograph.models.encoders.pretrained import PretrainedEncoder, describe_backbone, import_transformers
from audiograph.models.spec import ModelSpec
from audiograph.training.start import initial_model


def save_network(family):
    transformers = import_transformers()
    torch.manual_seed(0)
    if family == "ast":
        size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        model = transformers.ASTForAudioClassification(transformers.ASTConfig(**size, num_mel_bins=32, max_length=256))
        extractor = transformers.ASTFeatureExtractor(num_mel_bins=32, max_length=256)
    else:
        size = {
            f"{side}_{key}": 1 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")
        }
        model = transformers.WhisperModel(transformers.WhisperConfig(d_model=16, **size))
        extractor = transformers.WhisperFeatureExtractor()
    model.save_pretrained("network")
    extractor.save_pretrained("network")
    return next(weight for weight in model.parameters() if weight.ndim > 2 and len(weight) == 16).detach()


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("family", ["ast", "whisper"])
def test_trains_and_predicts_from_the_checkpoint_alone(tiny, family, frozen):
    first_kernel = save_network(family)
    keys = ["data.kind=folder", "audio.window=2", "encoder.name=network", f"encoder.frozen={frozen}", "model.width=16"]
    trained = call("train", "recipe=esc50_pretrained", "data.root=in", *keys, "folds=1", "train.epochs=2", "out=run")
    assert trained.status == 0, trained.err
    [stored] = [
        weight for weight in load_file("run/fold1/model.safetensors").values() if weight.shape == first_kernel.shape
    ]
    assert torch.equal(stored, first_kernel) == frozen and torch.allclose(stored, first_kernel, atol=1e-3)

    shutil.rmtree("network")
    checkpoint = "checkpoint=run/fold1/model.safetensors"
    found = {row["file"]: row for row in call("predict", "input=in", checkpoint).rows}
    for row in read_csv("run/fold1/predictions.csv"):
        assert float(found[row["file"]]["confidence"]) == pytest.approx(float(row["confidence"]), abs=1e-3)
    assert "cannot be exported" in refusal("export", checkpoint, "out=a.onnx")
    assert call("explain", "input=in/siren/0.wav", checkpoint, "out=a.png").status == 0


def ast_model(frozen):
    save_network("ast")
    keys = {"audio.window": 2, "encoder.name": "network", "encoder.frozen": frozen, "model.width": 16}
    recipe = load_recipe("esc50_pretrained", keys)
    spec = ModelSpec.from_recipe(recipe, classes=("a", "b"), backbone=describe_backbone(recipe))
    return initial_model(spec, recipe).eval(), recipe


def test_a_shift_rolls_none_of_asts_padding_in_and_the_network_still_gets_it():
    model, waveform = ast_model(frozen=False)[0], demo_waveforms()[:1]
    encoder, frames = model.frame_encoder, model.frontend(waveform)
    assert encoder.audible_nodes(shift(frames, torch.tensor([100]))).all()
    given = []
    encoder.network.model.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    encoder(frames)
    torch.testing.assert_close(given[0], PretrainedEncoder.filter_banks(encoder, waveform))


@pytest.mark.parametrize("frozen", [True, False])
def test_a_checkpoint_opens_after_transformers_has_renamed_its_parameters(frozen):
    model, recipe = ast_model(frozen)
    prefix = f"{'frontend' if frozen else 'frame_encoder'}.network.model."
    published = {  # the names that transformers 5.0 also used in memory
        name.replace("audio_spectrogram_transformer.", prefix): weight
        for name, weight in load_file("network/model.safetensors").items()
        if not name.startswith("classifier")
    }
    inside = {name.removeprefix(prefix) for name in model.state_dict() if name.startswith(prefix)}
    assert {prefix + model.frame_encoder.hub_name(name) for name in inside} == published.keys()
    others = {name: weight for name, weight in model.state_dict().items() if not name.startswith(prefix)}
    save_file(others | published, "old", model.spec.to_metadata(recipe) | {"format_version": "1"})
    torch.testing.assert_close(load_checkpoint(Path("old")).state_dict(), model.state_dict())

    published.pop(f"{prefix}layernorm.weight")
    save_file(others | published, "short", model.spec.to_metadata(recipe))
    assert "no weights for the encoder's layernorm" in refusal("predict", "input=old", "checkpoint=short")


def test_a_missing_extra_gives_the_command_that_installs_it(demo, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    keys = ["data.kind=folder", f"data.root={demo / 'train'}"]
    assert 'pip install ".[pretrained]"' in refusal("train", "recipe=esc50_pretrained", *keys)
