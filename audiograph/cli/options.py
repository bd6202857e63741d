"""Keys that several commands share."""

from typing import Annotated, ClassVar

from pydantic import Field

from audiograph.config.fields import Commas, Count, Location, Placement, Section
from audiograph.config.keys import Schema
from audiograph.config.recipe import Recipe


class Options(Section):
    example: ClassVar[str]

    overwrite: bool = False
    """Replace an earlier result at `out`."""

    def part(self, schema: type[Schema]) -> Schema:
        """The keys that come from one of its base classes."""
        return schema(**{name: getattr(self, name) for name in schema.model_fields})


class Compute(Options, Placement):
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Jobs that run at once (default: one per core or GPU)."""


class Experiment(Compute, Recipe):
    """What `train` and `ablate` share: a recipe, and where and how to run it."""

    recipe: str
    """Name of a shipped recipe, or a YAML file."""
    folds: Annotated[tuple[int, ...], Commas, Field(min_length=1)] | None = None
    """Test folds (default: all)."""
    out: Location | None = None
    """Result folder (default: under runs/, named for the recipe, settings and data)."""
    threads: Count | None = None
    """Threads per job (default: the cores, shared among the jobs)."""
    cluster: str | None = None
    """Address of a Ray cluster to run the jobs on."""


class UsesCheckpoint(Options):
    checkpoint: Location | None = None
    """Model file (default: the shipped ESC-50 model)."""
