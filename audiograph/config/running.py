"""Where and how work runs, as against what it computes."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from audiograph.config.fields import Commas, Count, Device, Location, Section
from audiograph.runtime.files import digest


class Placement(Section):
    device: Device = "auto"
    """auto, cpu, cuda or cuda:N."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Jobs that run at once (default: one per core or GPU)."""


class Output(Section):
    overwrite: bool = False
    """Replace an earlier result at `out`."""


class Experiment(Placement, Output):
    recipe: str
    """Name of a shipped recipe, or a YAML file."""
    folds: Annotated[tuple[int, ...], Commas, Field(min_length=1)] | None = None
    """Test folds (default: all)."""
    out: Location | None = None
    """Result folder (default: under runs/, named for the recipe, settings and data)."""
    threads: Count | None = None
    """Threads per job (default: the cores, shared among the jobs; on a cluster, 1)."""
    cluster: str | None = None
    """Address of a Ray cluster to run the jobs on."""
    check_band: bool = True
    """Refuse a class whose sound lies above the band that the model hears."""

    def folder(self, *settings: Any) -> Path:
        """By default named for what is in it, so that the same call resumes and another call cannot collide."""
        return self.out or Path("runs") / f"{Path(self.recipe).stem}-{digest(*settings)[:8]}"
