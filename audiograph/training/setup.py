"""From a recipe to its corpus and an untrained model."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from audiograph.config.keys import flatten
from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, GraphStore
from audiograph.datasets.listing import LAYOUTS, data_root, list_clips
from audiograph.datasets.prepare import prepare_audio
from audiograph.datasets.tu import read_tu
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.encoders import encoder_class
from audiograph.models.encoders.pretrained import describe_backbone
from audiograph.models.spec import ModelSpec, checkpoint_path, read_spec
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash, digest

FREE_WHEN_FINE_TUNING = {"audio.window", "audio.fill", "encoder.circular"}


def prepare(recipe: Recipe, folds: Sequence[int] | None, device: torch.device) -> tuple[Corpus, ModelSpec]:
    if LAYOUTS[recipe.data.kind].clips is None:
        corpus = read_tu(data_root(recipe.data), recipe.data.splits)
        assert isinstance(corpus.store, GraphStore)
        shape = max(len(x) for x in corpus.store.features), corpus.store.features[0].shape[1]
        return corpus, ModelSpec.from_recipe(recipe, classes=corpus.classes, graph_shape=shape)

    starting_weights(recipe)
    listing = list_clips(recipe.data)
    spec = ModelSpec.from_recipe(recipe, classes=listing.classes, backbone=describe_backbone(recipe))

    def make_model() -> AudioClassifier:
        model = initial_model(spec, recipe).to(device)
        assert isinstance(model, AudioClassifier)
        return model

    corpus = prepare_audio(recipe.data, listing, folds, encoder_class(spec).cache_key(spec), make_model)
    return corpus, spec.model_copy(update={"multi_label": corpus.multi_label})


def starting_weights(recipe: Recipe) -> Path | None:
    """The checkpoint that `train.init` names, once it is known to hear as the recipe does."""
    init = recipe.train.init
    if init == "scratch":
        return None
    if init == "shipped" and recipe.data.kind in ("esc50", "esc10"):
        raise InputError("train.init=shipped has trained on every ESC-50 fold, so no fold would be a test")
    path = checkpoint_path(None if init == "shipped" else Path(init).expanduser())
    sections = {"audio", "encoder"}
    theirs = flatten(read_spec(path).model_dump(include=sections))
    for key, ours in flatten(recipe.model_dump(include=sections)).items():
        if ours != theirs[key] and key not in FREE_WHEN_FINE_TUNING:
            raise InputError(
                f"train.init={init} was trained with {key}={theirs[key]}, not {ours}; "
                "use that value, or train.init=scratch"
            )
    return path


def initial_model(spec: ModelSpec, recipe: Recipe) -> Classifier:
    model = build(spec)
    if path := starting_weights(recipe):
        own = model.state_dict()
        fitting = {
            name: weight
            for name, weight in load_file(path).items()
            if name in own and own[name].shape == weight.shape and not name.startswith("output.")
        }
        model.load_state_dict(fitting, strict=False)
    elif isinstance(model, AudioClassifier):
        model.frame_encoder.fetch_weights(model.frontend)
    return model


def inputs_digest(recipe: Recipe, corpus: Corpus) -> str:
    weights = starting_weights(recipe)
    return digest(corpus.digest, weights and content_hash(weights))
