"""What a checkpoint says about itself."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from audiograph.config.fields import Positive, Section
from audiograph.config.recipe import Recipe
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import bundled

FORMAT_VERSION = 1


class Blueprint(Section):
    """With the weights, all that is needed to rebuild a model."""

    recipe: Recipe
    classes: tuple[str, ...]
    multi_label: bool = False
    temperature: Positive = 1
    graph_shape: tuple[int, int] | None = None  # nodes and features, if the input is graphs
    backbone: dict[str, Any] | None = None  # a pretrained encoder's configuration

    def to_metadata(self) -> dict[str, str]:
        content = self.model_dump(mode="json", exclude={"recipe": {"data": {"root"}}})
        # A checkpoint is passed around, so it names no folder of the machine that made it.
        for section, key in (("train", "init"), ("encoder", "name")):
            if (path := Path(content["recipe"][section][key])).is_absolute():
                content["recipe"][section][key] = path.name
        return {"format_version": str(FORMAT_VERSION)} | {key: json.dumps(value) for key, value in content.items()}


def checkpoint_path(checkpoint: Path | None) -> Path:
    return checkpoint or bundled("checkpoints") / "esc50.safetensors"


def read_blueprint(path: Path) -> Blueprint:
    if not path.is_file():
        cause = "is a folder; name a model.safetensors in it" if path.is_dir() else "does not exist"
        raise InputError(f"checkpoint {path} {cause}")
    try:
        with safe_open(path, "numpy") as file:
            metadata = dict(file.metadata() or {})
        version = int(metadata.pop("format_version"))
        if version <= FORMAT_VERSION:
            return Blueprint.model_validate({key: json.loads(value) for key, value in metadata.items()})
    except (SafetensorError, KeyError, ValidationError, ValueError):
        raise InputError(f"{path} is not an audiograph checkpoint, or is damaged") from None
    raise InputError(f"{path} has checkpoint format {version}, newer than {FORMAT_VERSION}; upgrade audiograph")
