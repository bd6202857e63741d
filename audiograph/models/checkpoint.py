"""Saving and loading models. A checkpoint is one safetensors file, and nothing is unpickled."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from audiograph.config.recipe import Recipe
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.spec import read_spec
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import write_bytes


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_bytes(path, save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def save_checkpoint(model: Classifier, recipe: Recipe, path: Path) -> None:
    save_tensors(path, model.state_dict(), model.spec.to_metadata(recipe))


def load_checkpoint(path: Path) -> Classifier:
    spec = read_spec(path)
    weights = load_file(path)
    with torch.random.fork_rng(devices=[]):  # building draws weights, which must not disturb the caller's seed
        model = build(spec, weights.get("frontend.bank"))
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path} is damaged: its weights do not fit its recipe") from None
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"{path} is damaged: some weights are not finite")
    return model.eval()


def load_audio_checkpoint(path: Path) -> AudioClassifier:
    model = load_checkpoint(path)
    if not isinstance(model, AudioClassifier):
        raise InputError(f"{path} was trained on graphs, and cannot classify audio")
    return model
