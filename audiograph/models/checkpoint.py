"""Saving and loading models. A checkpoint is one safetensors file, and nothing is unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from audiograph.config.recipe import Recipe
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.encoders.pretrained import PretrainedEncoder
from audiograph.models.spec import damaged, misfit, read_spec
from audiograph.models.tensor_files import (
    CHECKSUM,
    EXCERPTS,
    FINGERPRINTS,
    UNSET_CHECKSUM,
    WINDOWS,
    read_header,
    with_checksum,
)
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import write_bytes


def serialised(tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> bytes:
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """A run's working file, with a checksum. Checkpoints have none, so that other tools may edit their weights."""
    write_bytes(path, with_checksum(serialised(tensors, {CHECKSUM: UNSET_CHECKSUM} | (metadata or {}))))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except (SafetensorError, KeyError):  # the latter for a type that torch lacks
        raise damaged(path) from None


def save_checkpoint(
    model: Classifier,
    recipe: Recipe,
    path: Path,
    fingerprints: np.ndarray | None = None,
    memory: dict[str, Tensor] | None = None,
) -> None:
    """`fingerprints` are those of the clips that the model was trained on."""
    trained_on = {} if fingerprints is None else {FINGERPRINTS: torch.tensor(fingerprints)}
    trained_on |= memory or {}
    write_bytes(path, serialised(model.state_dict() | trained_on, model.spec.to_metadata(recipe)))


def amend_checkpoint(path: Path, out: Path, learned: Mapping[str, Any], fingerprints: np.ndarray | None = None) -> None:
    """Copy a checkpoint, or rewrite it, with other values for the `learned` fields of its spec."""
    trained_on = {} if fingerprints is None else {FINGERPRINTS: torch.tensor(fingerprints)}
    metadata = read_header(path).metadata | {key: json.dumps(value) for key, value in learned.items()}
    write_bytes(out, serialised(load_tensors(path) | trained_on, metadata))


def read_weights(path: Path) -> dict[str, Tensor]:
    weights = load_tensors(path)
    for name in (FINGERPRINTS, EXCERPTS, WINDOWS):
        weights.pop(name, None)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"{path} is damaged: some weights are not finite")
    if not any(weight.any() for weight in weights.values()):
        raise InputError(f"{path} is damaged: its weights are all zero")
    return weights


def named_for(model: Classifier, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights under the names that `model` gives them, which change with the release of transformers."""
    if isinstance(model, AudioClassifier) and isinstance(model.frame_encoder, PretrainedEncoder):
        return model.frame_encoder.with_current_names(model, weights)
    return weights


def load_checkpoint(path: Path) -> Classifier:
    spec, weights = read_spec(path), read_weights(path)
    with torch.random.fork_rng(devices=[]):  # building draws weights, which must not disturb the caller's seed
        model = build(spec, weights.get("frontend.bank"))
        try:
            model.load_state_dict(named_for(model, weights))
        except RuntimeError:
            raise misfit(path) from None
    return model.eval()


def load_audio_checkpoint(path: Path) -> AudioClassifier:
    model = load_checkpoint(path)
    if not isinstance(model, AudioClassifier):
        raise InputError(f"{path} was trained on graphs, and cannot classify audio")
    return model
