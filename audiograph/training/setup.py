"""From a recipe to its corpus and an untrained model."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from audiograph.audio.spectrogram import mel_bank
from audiograph.config.blueprint import Blueprint, checkpoint_path, read_blueprint
from audiograph.config.keys import flatten
from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, GraphStore
from audiograph.datasets.listing import data_root, list_clips
from audiograph.datasets.prepare import prepare_audio
from audiograph.datasets.tu import read_tu
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.pretrained import Backbone, describe_backbone
from audiograph.runtime.errors import InputError

FREE_WHEN_FINE_TUNING = {"audio.window", "audio.fill", "encoder.circular"}

shared_mel_bank = cache(mel_bank)


def prepare(recipe: Recipe, folds: Sequence[int] | None, device: torch.device) -> tuple[Corpus, Blueprint]:
    if recipe.data.kind == "tu":
        corpus = read_tu(data_root(recipe.data), recipe.data.splits)
        assert isinstance(corpus.store, GraphStore)
        shape = max(len(x) for x in corpus.store.features), corpus.store.features[0].shape[1]
        return corpus, Blueprint(recipe=recipe, classes=corpus.classes, graph_shape=shape)

    starting_weights(recipe)
    listing = list_clips(recipe.data)
    backbone = describe_backbone(recipe) if recipe.encoder.kind == "pretrained" else None
    blueprint = Blueprint(recipe=recipe, classes=listing.classes, backbone=backbone)

    def make_model() -> AudioClassifier:
        model = initial_model(blueprint).to(device)
        assert isinstance(model, AudioClassifier)
        return model

    corpus = prepare_audio(recipe, listing, folds, make_model)
    return corpus, blueprint.model_copy(update={"multi_label": corpus.multi_label})


def starting_weights(recipe: Recipe) -> Path | None:
    """The checkpoint that `train.init` names, once it is known to hear as the recipe does."""
    init = recipe.train.init
    if init == "scratch":
        return None
    if init == "shipped" and recipe.data.kind in ("esc50", "esc10"):
        raise InputError("train.init=shipped has trained on every ESC-50 fold, so no fold would be a test")
    path = checkpoint_path(None if init == "shipped" else Path(init).expanduser())
    sections = {"audio", "encoder"}
    theirs = flatten(read_blueprint(path).recipe.model_dump(include=sections))
    for key, ours in flatten(recipe.model_dump(include=sections)).items():
        if ours != theirs[key] and key not in FREE_WHEN_FINE_TUNING:
            raise InputError(
                f"train.init={init} was trained with {key}={theirs[key]}, not {ours}; "
                "use that value, or train.init=scratch"
            )
    return path


def initial_model(blueprint: Blueprint) -> Classifier:
    recipe = blueprint.recipe
    hears_mels = not (blueprint.graph_shape or blueprint.backbone)
    model = build(blueprint, shared_mel_bank(recipe.audio).clone() if hears_mels else None)
    if path := starting_weights(recipe):
        own = model.state_dict()
        fitting = {
            name: weight
            for name, weight in load_file(path).items()
            if name in own and own[name].shape == weight.shape and not name.startswith("output.")
        }
        model.load_state_dict(fitting, strict=False)
    else:
        for module in model.modules():
            if isinstance(module, Backbone):
                module.download(recipe.encoder.name)
    return model
