"""What a checkpoint says about itself. Reading it needs no torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from audiograph.config.fields import Positive, Section, Share
from audiograph.config.recipe import LOCATIONS, AudioSettings, EdgeSettings, EncoderSettings, ModelSettings, Recipe
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import bundled

FORMAT_VERSION = 2
SECTIONS = {"audio", "encoder", "edges", "model"}  # of the recipe; the others concern only training


class ModelSpec(Section):
    """With the weights, all that is needed to run a model."""

    audio: AudioSettings
    encoder: EncoderSettings
    edges: EdgeSettings
    model: ModelSettings
    background: str
    classes: tuple[str, ...]
    multi_label: bool = False
    temperature: Positive = 1
    clip_threshold: Share = 0
    event_thresholds: tuple[Share, ...] = ()  # one per class, or none for the usual one
    graph_shape: tuple[int, int] | None = None  # nodes and features, if the input is graphs
    backbone: dict[str, Any] | None = None  # a pretrained encoder's configuration

    @property
    def independent(self) -> bool:
        """Whether each class has a score of its own, instead of a share of one chance."""
        return self.multi_label or self.model.detect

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
    return checkpoint or bundled("checkpoints") / "esc50.safetensors"


def read_metadata(path: Path) -> dict[str, Any]:
    with safe_open(path, "numpy") as file:
        return {key: json.loads(value) for key, value in (file.metadata() or {}).items()}


def read_spec(path: Path) -> ModelSpec:
    if not path.is_file():
        cause = "is a folder; name a model.safetensors in it" if path.is_dir() else "does not exist"
        raise InputError(f"checkpoint {path} {cause}")
    try:
        metadata = read_metadata(path)
        version = metadata.pop("format_version")
        if version <= FORMAT_VERSION:
            return ModelSpec.from_recipe(**metadata)
    except (SafetensorError, KeyError, TypeError, ValidationError, ValueError):
        raise InputError(f"{path} is not an audiograph checkpoint, or is damaged") from None
    raise InputError(f"{path} has checkpoint format {version}, newer than {FORMAT_VERSION}; upgrade audiograph")
