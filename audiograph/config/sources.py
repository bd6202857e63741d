"""The recipe's `sources`: several folders of data, each with its part in training."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from audiograph.config.fields import AnyCase, Commas, Location, Positive, Section

Names = Annotated[tuple[str, ...], Commas]


class SourceSettings(Section):
    root: Location | None = None  # relative to data.root; by default the source's name
    role: Annotated[Literal["sounds", "negatives", "backgrounds", "rooms"], AnyCase] = "sounds"
    kind: Annotated[Literal["folder", "esc50"], AnyCase] = "folder"
    rename: Annotated[tuple[Annotated[str, Field(pattern=r"^[^:]+:[^:]+$")], ...], Commas] = ()  # old:new
    negatives: Names = ()  # classes that only show what "none of these" sounds like
    skip: Names = ()
    weight: Positive = 1  # how often its clips are drawn


def by_source(keys: Any) -> Any:
    """`{"speech.weight": 2}` becomes `{"speech": {"weight": 2}}`."""
    if not isinstance(keys, dict):
        raise ValueError("should give each source a name, and below it that source's keys")
    nested: dict[str, Any] = {}
    for key, value in keys.items():
        name, _, field = key.partition(".")
        if field == "root" and value in ("", "null"):
            value = None
        nested[name] = nested.get(name, {}) | {field: value} if field else value or nested.get(name, {})
    return nested


Sources = Annotated[dict[str, SourceSettings], BeforeValidator(by_source)]
