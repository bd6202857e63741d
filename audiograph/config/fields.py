"""Field types shared by recipes and command options. Each parses the raw text of a `key=value`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.strip("[]").split(",") if part.strip()]
    return value


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_path(value: Any) -> Any:
    if value == "":
        raise ValueError("a path cannot be empty")
    return Path(value).expanduser() if isinstance(value, str) else value


def known_device(value: str) -> str:
    kind, _, index = value.partition(":")
    if value not in ("auto", "cpu", "cuda") and not (kind == "cuda" and index.isdigit()):
        raise ValueError("should be auto, cpu, cuda or cuda:N")
    return value


Commas = BeforeValidator(split_commas)
AnyCase = BeforeValidator(lower_case)
Location = Annotated[Path, BeforeValidator(as_path)]
Device = Annotated[str, AnyCase, AfterValidator(known_device)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Width = Annotated[int, Field(ge=1, le=8192)]
Depth = Annotated[int, Field(ge=0, le=64)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Channel = Annotated[int, Field(ge=1)]
