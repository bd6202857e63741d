"""The arms of a study: every combination of the grid, then the named ones."""

import math
import re
from itertools import product
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from audiograph.config.fields import Commas, Section
from audiograph.config.keys import flatten, with_keys
from audiograph.config.recipe import Recipe, Seed
from audiograph.runtime.errors import InputError, did_you_mean

MAX_ARMS = 1000


class Study(Section):
    """What a study adds to its recipe."""

    seeds: Annotated[tuple[Seed, ...], Commas, Field(min_length=1)] | None = None
    """Seeds of every arm (default: `seed`)."""
    grid: dict[str, Annotated[list[Any], Commas, Field(min_length=1)]] = Field(default={})
    """Keys to cross, as grid.loss.link=0,1."""
    arms: dict[str, dict[str, Any]] = Field(default={})
    """Further named arms, each with its own keys; written in the recipe file."""
    reference: str | None = None
    """Arm that the others are compared with (default: the first)."""
    probe: bool = False
    """Probe every model with time shifts."""


class Arm(NamedTuple):
    name: str
    changes: dict[str, Any]
    recipe: Recipe

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w=.+]+", "-", self.name.lower()).strip("-.")[:200]


def arms_of(study: Study, base: Recipe) -> list[Arm]:
    if math.prod(map(len, study.grid.values())) + len(study.arms) > MAX_ARMS:
        raise InputError(f"the study has more than the limit of {MAX_ARMS} arms")
    cells = [dict(zip(study.grid, values, strict=True)) for values in product(*study.grid.values())]
    named = [(" ".join(f"{key}={value}" for key, value in cell.items()), cell) for cell in cells if cell]
    named += [(name, flatten(changes)) for name, changes in study.arms.items()]
    if not named:
        raise InputError("nothing to compare; use a study such as recipe=time_shift, or add grid.KEY=A,B")
    arms = [make_arm(name, changes, base) for name, changes in named]
    folders = [arm.folder_name for arm in arms]
    for arm in arms:
        if not arm.folder_name or folders.count(arm.folder_name) > 1:
            raise InputError(f"the arm {arm.name} needs a name that differs from the others in letters or digits")
    names = [arm.name for arm in arms]
    if study.reference not in (None, *names):
        raise InputError(f"reference={study.reference} is not an arm{did_you_mean(str(study.reference), names)}")
    return arms


def make_arm(name: str, changes: dict[str, Any], base: Recipe) -> Arm:
    try:
        recipe = with_keys(base, changes)
    except InputError as error:
        raise InputError(f"arm {name}: {error}") from None
    if recipe.data != base.data or recipe.seed != base.seed:
        raise InputError(f"arm {name} changes the data or the seed, so its runs could not be paired")
    return Arm(name, changes, recipe)
