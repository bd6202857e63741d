"""What a checkpoint says about itself. Reading it needs no torch."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from audiograph.config.fields import Count, Positive, Section, Share
from audiograph.config.recipe import LOCATIONS, AudioSettings, EdgeSettings, EncoderSettings, ModelSettings, Recipe
from audiograph.models.size import check_size
from audiograph.models.tensor_files import read_header
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import bundled

FORMAT_VERSION = 2
SECTIONS = {"audio", "encoder", "edges", "model"}  # of the recipe; the others concern only training
NEWER = {"extra_forbidden", "literal_error", "less_than_equal"}  # how an unknown key, choice or size is refused
SHIPPED = ("everyday", "esc50")  # the default, which is a detector, and a window model
SIZE_MARGIN = 2  # between a model's estimated parameters and those that its file holds


class ModelSpec(Section):
    """With the weights, all that is needed to run a model."""

    audio: AudioSettings
    encoder: EncoderSettings
    edges: EdgeSettings
    model: ModelSettings
    background: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    multi_label: bool = False
    temperature: Positive = 1
    clip_threshold: Share = 0
    gated: bool = True  # whether a detector's window score also needs the class among its moments
    event_thresholds: tuple[Share, ...] = ()  # one per class, or none for the usual one
    graph_shape: tuple[Count, Count] | None = None  # nodes and features, if the input is graphs
    backbone: dict[str, Any] | None = None  # a pretrained encoder's configuration

    @property
    def independent(self) -> bool:
        """Whether each class has a score of its own, instead of a share of one chance."""
        return self.multi_label or self.model.detect

    @model_validator(mode="after")
    def check(self) -> Self:
        if len(self.event_thresholds) not in (0, len(self.classes)):
            raise ValueError("there should be one event threshold for each class")
        if self.backbone and self.backbone["config"]["model_type"] in ("identity", "conv"):
            raise ValueError("a backbone is a pretrained network")  # or `check_size` would measure the wrong encoder
        return self

    def check_size(self) -> int:
        """Refuse a model that is past a limit, and return about how many parameters it has."""
        return check_size(self, len(self.classes), self.graph_shape, self.backbone)

    @classmethod
    def from_recipe(cls, recipe: Recipe | Mapping[str, Any], **learned: Any) -> Self:
        tree = recipe.model_dump() if isinstance(recipe, Recipe) else recipe
        return cls(**{name: tree[name] for name in SECTIONS}, background=tree["data"]["background"], **learned)

    def to_metadata(self, recipe: Recipe) -> dict[str, str]:
        stored = recipe.model_dump(mode="json", exclude=LOCATIONS)
        # A checkpoint is passed around, so it names no folder of the machine that made it.
        for section, key in (("train", "init"), ("encoder", "name")):
            if (path := Path(stored[section][key])).is_absolute():
                stored[section][key] = path.name
        content = self.model_dump(mode="json", exclude={*SECTIONS, "background"})
        content |= {"format_version": FORMAT_VERSION, "recipe": stored}
        return {key: json.dumps(value) for key, value in content.items()}


def checkpoint_path(checkpoint: Path | None) -> Path:
    """A file, or the name of a shipped model."""
    if checkpoint is None or (str(checkpoint) in SHIPPED and not checkpoint.is_file()):
        return bundled("checkpoints") / f"{checkpoint or SHIPPED[0]}.safetensors"
    return checkpoint


def read_metadata(path: Path) -> dict[str, Any]:
    return {key: json.loads(value) for key, value in read_header(path).metadata.items()}


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is not an audiograph checkpoint, or is damaged")


def misfit(path: Path) -> InputError:
    return InputError(f"{path} is damaged: its weights do not fit its recipe")


def spec_from_metadata(metadata: Mapping[str, Any], path: Path) -> ModelSpec:
    """`metadata` is as `read_metadata` gives it, and `path` is the file that errors name."""
    try:
        stored = dict(metadata)
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"it has format {version}, newer than {FORMAT_VERSION}; upgrade audiograph")
        spec = ModelSpec.from_recipe(**stored)
        spec.check_size()
    except InputError as error:
        raise InputError(f"checkpoint {path}: {error}") from None
    except ValidationError as error:
        if unknown := next((each for each in error.errors() if each["type"] in NEWER), None):
            setting = f"{'.'.join(map(str, unknown['loc']))}={unknown['input']}"[:200]
            raise InputError(f"{path} has {setting}, which this release does not know; upgrade audiograph") from None
        raise damaged(path) from None
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise damaged(path) from None
    return spec


def read_spec(path: Path) -> ModelSpec:
    """Once this has passed, building the model takes memory in proportion to the file."""
    if not path.is_file():
        cause = "is a folder; name a model.safetensors in it" if path.is_dir() else "does not exist"
        raise InputError(f"checkpoint {path} {'is not a regular file' if path.is_fifo() else cause}")
    try:
        metadata, shapes = read_metadata(path), read_header(path).shapes
    except (TypeError, ValueError, RecursionError):
        raise damaged(path) from None
    spec = spec_from_metadata(metadata, path)
    held = min(sum(map(math.prod, shapes.values())), path.stat().st_size)
    bank = [spec.audio.fft // 2 + 1, spec.audio.mels]
    if spec.check_size() > SIZE_MARGIN * held or shapes.get("frontend.bank", bank) != bank:
        raise misfit(path)
    return spec
