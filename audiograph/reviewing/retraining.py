"""The command that trains a model on the decisions, without forgetting what the reviewed model knows."""

import shlex
from itertools import count
from pathlib import Path
from typing import NamedTuple

from audiograph.config.lookup import load_recipe
from audiograph.config.recipe import Recipe
from audiograph.runtime.errors import InputError
from audiograph.training.run_folder import is_run

Keys = dict[str, object]


class Retraining(NamedTuple):
    keys: Keys
    keeps_classes: bool  # if not, the new model has only the classes of the decisions

    @property
    def command(self) -> str:
        return shlex.join(["audiograph", "train", *(f"{key}={value}" for key, value in self.keys.items())])


def retraining(checkpoint: Path | None, detects: bool, out: Path, examples: Path | None = None) -> Retraining:
    """A model whose run and data are still there is trained again with the decisions; any other is fine-tuned."""
    run = checkpoint.absolute().parent.parent if checkpoint else None
    recipe = recipe_of(run) if run else None
    keys: Keys = {"recipe": "folder"}
    if run and recipe:
        own: Keys = {"recipe": run / "recipe.yaml"} | ({} if recipe.data.kind == "folder" else {"data.kind": "folder"})
        root = recipe.data.root if recipe.data.root and recipe.data.root.exists() else None
        if root and recipe.sources:
            return Retraining(own | further_sources(recipe, root, {"examples": examples, "reviewed": out}), True)
        if not recipe.sources and (first := examples or root) and first.resolve() != out.resolve():
            official: Keys = {"sources.examples.kind": "esc50"} if recipe.data.kind == "esc50" and not examples else {}
            return Retraining(own | both_sources(first, out) | official, True)
        keys = keys if recipe.sources else own
    if checkpoint and (weights := checkpoint.with_suffix(".safetensors")).is_file():
        keys["train.init"] = weights.absolute()
    keys |= both_sources(examples, out) if examples else {"data.root": out.absolute()}
    if (
        detects
        and (checkpoint is None or "train.init" in keys)
        and is_valid(kept := keys | {"train.keep_classes": "true"})
    ):
        return Retraining(kept, True)
    return Retraining(keys, examples is not None)


def both_sources(examples: Path, out: Path) -> Keys:
    return {"data.root": examples.absolute(), "sources.examples.root": ".", "sources.reviewed.root": out.absolute()}


def further_sources(recipe: Recipe, root: Path, wanted: dict[str, Path | None]) -> Keys:
    """Those that the recipe lacks, each under a name that is free."""
    keys: Keys = {"data.root": root.absolute()}
    known = {(root / (source.root or name)).resolve() for name, source in recipe.sources.items()}
    for name, path in wanted.items():
        if path and path.resolve() not in known:
            names = (f"{name}{number}" if number > 1 else name for number in count(1))
            keys[f"sources.{next(each for each in names if each not in recipe.sources)}.root"] = path.absolute()
    return keys


def is_valid(keys: Keys) -> bool:
    try:
        load_recipe(str(keys["recipe"]), {key: str(value) for key, value in keys.items() if key != "recipe"})
    except InputError:
        return False
    return True


def recipe_of(run: Path) -> Recipe | None:
    """None also if its way of reading labels would misread the decisions, since all sources share that."""
    try:
        recipe = load_recipe(str(run / "recipe.yaml")) if is_run(run) else None
    except InputError:
        return None
    return None if not recipe or recipe.data.label or recipe.data.columns or recipe.data.partial is False else recipe
