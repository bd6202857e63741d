"""The model that training starts from, and what it has already heard."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from audiograph.config.keys import flatten
from audiograph.config.recipe import Recipe
from audiograph.datasets.seen import fingerprint_clips, trained_on
from audiograph.datasets.sources import list_material
from audiograph.models.checkpoint import amend_checkpoint, named_for, read_weights
from audiograph.models.classifier import AudioClassifier, Classifier, build
from audiograph.models.spec import SHIPPED, ModelSpec, checkpoint_path, read_spec
from audiograph.runtime.errors import InputError
from audiograph.runtime.text import name_key
from audiograph.training.run_folder import FINAL, FoldFolder, is_run

FREE_WHEN_FINE_TUNING = {"audio.window", "audio.fill", "encoder.circular"}


def starting_weights(recipe: Recipe, fold: int | None = None) -> Path | None:
    """The checkpoint that `train.init` names, once it is known to hear as the recipe does."""
    init = recipe.train.init
    if init == "scratch":
        return None
    path = checkpoint_path(Path(SHIPPED[not recipe.model.detect] if init == "shipped" else init).expanduser())
    if is_run(path):  # without a fold, any of its models will do
        path = FoldFolder(path, fold).model if fold else min(path.glob("*/model.safetensors"), default=path)
    sections: Any = {"audio": True, "encoder": True, "model": {"width"} if recipe.freezes_encoder else set()}
    old = read_spec(path)
    if recipe.train.keep_classes and old.model.detect:  # all that lies under the readout is frozen
        sections |= {"edges": True, "model": True}
    theirs = flatten(old.model_dump(include=sections))
    for key, ours in flatten(recipe.model_dump(include=sections)).items():
        if ours != theirs[key] and key not in FREE_WHEN_FINE_TUNING:
            raise InputError(
                f"train.init={init} was trained with {key}={theirs[key]}, not {ours}; "
                "use that value, or train.init=scratch"
            )
    return path


def initial_model(spec: ModelSpec, recipe: Recipe, fold: int | None = None) -> Classifier:
    model = build(spec)
    if path := starting_weights(recipe, fold):
        own, per_class = model.state_dict(), model.class_layers()
        weights, old = named_for(model, read_weights(path)), read_spec(path)
        fitting = {
            name: weight
            for name, weight in weights.items()
            if name in own and own[name].shape == weight.shape and name.rpartition(".")[0] not in per_class
        }
        if recipe.train.inherit == "encoder":
            fitting = {
                name: weight for name, weight in fitting.items() if name.startswith(("frontend.", "frame_encoder."))
            }
        elif old.model.detect and spec.model.detect:
            fitting |= rows_of_known_classes(own, weights, per_class, spec.classes, old.classes)
        model.load_state_dict(fitting, strict=False)
    elif isinstance(model, AudioClassifier):
        model.frame_encoder.fetch_weights(model.frontend)
    return model


def rows_of_known_classes(
    own: Mapping[str, Tensor],
    start: Mapping[str, Tensor],
    layers: Iterable[str],
    classes: Sequence[str],
    known: Sequence[str],
) -> dict[str, Tensor]:
    """The output layers, in which each class that the starting model knows by name begins where that left off."""
    place = {name_key(name): row for row, name in enumerate(known)}
    pairs = [(row, place[name_key(name)]) for row, name in enumerate(classes) if name_key(name) in place]
    found = {}
    for name in (f"{layer}.{part}" for layer in layers for part in ("weight", "bias")):
        if own[name].shape[1:] == start[name].shape[1:]:
            found[name] = own[name].clone()
            for row, old_row in pairs:
                found[name][row] = start[name][old_row]
    return found


def input_files(recipes: Sequence[Recipe]) -> list[Path]:
    """What a run reads that could be the result of an earlier one."""
    named = [path for recipe in recipes for path in (recipe.data.root, starting_weights(recipe)) if path]
    return list(dict.fromkeys(named))


def with_inherited(fingerprints: np.ndarray, recipe: Recipe, fold: int) -> np.ndarray:
    """These and the starting model's, without repeats or silence."""
    rows = np.concatenate([fingerprints, trained_on(starting_weights(recipe, fold))])
    return np.unique(rows[rows.any(1)], axis=0)


def stamp_fingerprints(checkpoint: Path, recipe: Recipe) -> None:
    """Record in a final model that it was trained on all of the recipe's data. Export it again afterwards."""
    fingerprints = fingerprint_clips(list_material(recipe).listing.clips)
    amend_checkpoint(checkpoint, checkpoint, {}, with_inherited(fingerprints, recipe, FINAL))
