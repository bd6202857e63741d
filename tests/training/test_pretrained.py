"""The pretrained path, on small randomly initialised networks."""

import shutil
import sys

import pytest
import torch
from helpers import call, read_csv, refusal
from safetensors.torch import load_file

from audiograph.models.encoders.pretrained import import_transformers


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
def test_trains_and_predicts_from_the_checkpoint_alone(demo, family, frozen):
    first_kernel = save_network(family)
    keys = ["data.kind=folder", "audio.window=2", "encoder.name=network", f"encoder.frozen={frozen}", "model.width=16"]
    trained = call(
        "train",
        "recipe=esc50_pretrained",
        f"data.root={demo / 'new'}/../train",
        *keys,
        "folds=1",
        "train.epochs=2",
        "out=run",
    )
    assert trained.status == 0, trained.err
    [stored] = [
        weight for weight in load_file("run/fold1/model.safetensors").values() if weight.shape == first_kernel.shape
    ]
    assert torch.equal(stored, first_kernel) == frozen and torch.allclose(stored, first_kernel, atol=1e-3)

    shutil.rmtree("network")
    checkpoint = "checkpoint=run/fold1/model.safetensors"
    found = {f"hum/{row['file']}": row for row in call("predict", f"input={demo / 'train/hum'}", checkpoint).rows}
    for row in (row for row in read_csv("run/fold1/predictions.csv") if row["true_label"] == "hum"):
        assert float(found[row["file"]]["confidence"]) == pytest.approx(float(row["confidence"]), abs=1e-3)
    assert "cannot be exported" in refusal("export", checkpoint, "out=a.onnx")
    assert call("explain", f"input={demo / 'new/hum_1.wav'}", checkpoint, "out=a.png").status == 0


def test_a_missing_extra_gives_the_command_that_installs_it(demo, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    keys = ["data.kind=folder", f"data.root={demo / 'train'}"]
    assert 'pip install ".[pretrained]"' in refusal("train", "recipe=esc50_pretrained", *keys)
