"""Finding and reading recipe files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from audiograph.config.keys import flatten, validate
from audiograph.config.recipe import Recipe
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.files import bundled, read_text


class TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `007` stays `007`, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in bundled("recipes").glob("*.yaml"))


def locate(name: str, beside: Path) -> Path:
    if name in shipped_recipes():
        return bundled("recipes") / f"{name}.yaml"
    path = beside / Path(name).expanduser()
    if path.is_file():
        return path
    hint = did_you_mean(name, shipped_recipes()) or f"; the shipped ones are {', '.join(shipped_recipes())}"
    raise InputError(f"recipe {name} is neither a shipped recipe nor a file{hint}")


def read_recipe(name: str, beside: Path = Path(), chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The dotted keys of a recipe, on top of those of the recipe it `extends`."""
    path = locate(name, beside).resolve()
    if path in chain:
        raise InputError(f"recipe {path} extends itself")
    try:
        tree = yaml.load(read_text(path), TextLoader) or {}
    except yaml.YAMLError as error:
        where = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path}{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold `key: value` lines")
    parent = tree.pop("extends", None)
    inherited = read_recipe(str(parent), path.parent, (*chain, path)) if parent else {}
    for table in ("grid", "arms"):
        if table in tree:
            inherited = {key: value for key, value in inherited.items() if not key.startswith(f"{table}.")}
    return inherited | flatten(tree)


def load_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    return validate(Recipe, read_recipe(name) | flatten(overrides or {}))


def recipe_text(recipe: Recipe) -> str:
    """A recipe file that spells out every key."""
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, default_flow_style=None)
