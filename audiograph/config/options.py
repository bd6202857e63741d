"""The keys of each command."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from audiograph.config.fields import AnyCase, Channel, Commas, Count, Device, Location, Positive, Section, Seed, Share
from audiograph.config.recipe import Recipe

EVENT_THRESHOLD = 0.5  # chosen by benchmarks/events.py

Mode = Literal["clips", "windows", "events"]
Format = Literal["csv", "jsonl", "audacity", "raven"]


class Options(Section):
    example: ClassVar[str]

    overwrite: bool = False
    """Replace an earlier result at `out`."""


class Compute(Options):
    device: Device = "auto"
    """auto, cpu, cuda or cuda:N."""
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

    def to_recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})


class TrainOptions(Experiment):
    example = "audiograph train recipe=esc50 folds=1,2 model.pool=eigenpool out=runs/eigen"

    final: bool | None = None
    """Also train a model on all the data (default: unless `folds` is given)."""


class AblateOptions(Experiment):
    example = "audiograph ablate recipe=time_shift folds=1,2 seeds=0,1 out=runs/shift"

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
    checkpoint: Location | None = None
    """Probe this model instead of training any."""


class UsesCheckpoint(Options):
    checkpoint: Location | None = None
    """Model file (default: the shipped ESC-50 model)."""


class Decision(Section):
    """How scores become rows."""

    mode: Annotated[Mode, AnyCase] = "clips"
    """One row per file, per window or per event."""
    top_k: Count = 1
    """clips, windows: classes listed in each row."""
    threshold: Share | None = Field(
        default=None,
        description=f"Lowest confidence that gets a label (default: {EVENT_THRESHOLD} for events, else 0).",
    )
    hop: Annotated[float, Field(ge=0.001)] | None = None
    """Seconds between windows (default: a window; for events, a fifth of one)."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    embeddings: bool = False
    """clips, windows: add the embedding to each row."""


class PredictOptions(Compute, Decision, UsesCheckpoint):
    example = "audiograph predict input=recordings mode=events out=events.csv"

    input: Location
    """A recording, or a folder to search."""
    out: Location | None = None
    """Result file; a folder for audacity and raven (default: standard output)."""
    format: Annotated[Format, AnyCase] | None = None
    """Output format (default: jsonl if `out` ends so, else csv)."""
    batch_size: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Windows scored at once (default: 4 or 8 on a CPU, 128 on a GPU)."""
    cluster: str | None = None
    """Address of a Ray cluster to spread the files over."""


class LabelledData(Section):
    root: Location
    """Class folders, a CSV manifest or the ESC-50 folder."""


class EvaluateOptions(Compute, UsesCheckpoint):
    example = "audiograph evaluate data.root=my_sounds checkpoint=runs/mine/final/model.safetensors out=check"

    data: LabelledData
    folds: Annotated[tuple[int, ...], Commas, Field(min_length=1)] | None = None
    """Score only these folds of a manifest that names folds."""
    out: Location | None = None
    """Folder for the report (default: metrics on standard output)."""


class ExplainOptions(UsesCheckpoint):
    example = "audiograph explain input=garden.wav start=12 out=garden.html"

    input: Location
    """The recording."""
    start: Annotated[float, Field(ge=0)] | None = None
    """Second at which the stretch begins (default: the whole file)."""
    end: Positive | None = None
    """Second at which it ends. Of a long stretch, the most confident window is shown."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    out: Location | None = None
    """An .html or .png file (default: the page on standard output)."""


class ExportOptions(UsesCheckpoint):
    example = "audiograph export out=esc50.onnx"

    out: Location
    """The .onnx file to write."""
