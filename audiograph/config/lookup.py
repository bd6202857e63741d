"""Finding and reading recipe files."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from audiograph.config.keys import flatten, validate
from audiograph.config.recipe import Recipe
from audiograph.runtime.errors import InputError, did_you_mean
from audiograph.runtime.files import bundled, read_text

MAX_BYTES = 100_000  # of a file, and again once its aliases are written out
MAX_DEPTH = 16  # of nesting, and of recipes that extend one another
MAX_KEY_LENGTH = 500


class TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `007` stays `007`, and refuses a key given twice."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # characters and depth, with aliases written out

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"is nested deeper than the limit of {MAX_DEPTH}")
        is_alias, node = self.check_event(yaml.AliasEvent), super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            self.extents[node] = self.extent(node)
        if node not in self.extents or self.depth + self.extents[node][1] > MAX_DEPTH:  # the former holds itself
            raise InputError(f"is nested deeper than the limit of {MAX_DEPTH}")
        if self.extents[node][0] > MAX_BYTES:
            raise InputError(f"has aliases that expand past the limit of {MAX_BYTES:,} characters")
        return node

    def extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return max(len(node.value), 1), 1
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes, depths = zip((1, 0), *(self.extents[child] for child in children), strict=True)
        return sum(sizes), max(depths) + 1

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            if len(key.value) > MAX_KEY_LENGTH:
                raise InputError(f"has a key longer than the limit of {MAX_KEY_LENGTH} characters")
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


def read_recipe(name: str, beside: Path = Path(), extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The dotted keys of a recipe, on top of those of the recipe it `extends`."""
    path = locate(name, beside).resolve()
    if path in extended_by:
        raise InputError(f"recipe {path} extends itself")
    if len(extended_by) > MAX_DEPTH:
        raise InputError(f"recipe {extended_by[0]} extends more than the limit of {MAX_DEPTH} others")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"recipe {path} is larger than the limit of {MAX_BYTES:,} bytes")
    text = read_text(path)
    try:
        tree = yaml.load(text, TextLoader) or {}
    except InputError as error:
        raise InputError(f"recipe {path} {error}") from None
    except yaml.YAMLError as error:
        where = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path}{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold `key: value` lines")
    parent = tree.pop("extends", None)
    inherited = read_recipe(str(parent), path.parent, (*extended_by, path)) if parent else {}
    for table in ("grid", "arms"):
        if table in tree:
            inherited = {key: value for key, value in inherited.items() if not key.startswith(f"{table}.")}
    return inherited | flatten(tree)


def load_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    return validate(Recipe, read_recipe(name) | flatten(overrides or {}))


def recipe_text(recipe: Recipe) -> str:
    """A recipe file that spells out every key."""
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, default_flow_style=None)
