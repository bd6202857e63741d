"""Dotted keys: listing them, and validating them with one-line errors."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from audiograph.runtime.errors import InputError, did_you_mean

MAX_SHOWN = 500  # characters of a refused value

Schema = TypeVar("Schema", bound=BaseModel)


def fields_of(schema: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    found: dict[str, FieldInfo] = {}
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            found |= fields_of(field.annotation, f"{prefix}{name}.")
        else:
            found[prefix + name] = field
    return found


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{a: {b: 1}}` becomes `{"a.b": 1}`. The names of arms stay whole, since they may hold dots."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if prefix == "arms." or (prefix == "sources." and not value):
            flat[prefix + name] = value or {}
        elif isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def validate(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Build `schema` from dotted keys. Raw text goes to each typed field untouched."""
    fields = fields_of(schema)
    tree: dict[str, Any] = {key.partition(".")[0]: {} for key in fields if "." in key}
    for key, value in values.items():
        section, dot, name = key.partition(".")
        is_table = section in fields and get_origin(fields[section].annotation) is dict
        if key not in fields and not is_table:
            raise InputError(f"unknown key {key}{did_you_mean(key, fields) or '; --help lists the keys'}")
        if value in ("", "null") and not is_table and fields[key].default is None:
            value = None
        if dot:
            tree.setdefault(section, {})[name] = value
        else:
            tree[key] = value
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        raise InputError(describe(error, values)) from None


def describe(error: ValidationError, values: Mapping[str, Any]) -> str:
    first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if isinstance(part, str))
    reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if first["type"] == "missing":
        return f"{key}=... is required; --help shows an example"
    return f"{key}={str(values[key])[:MAX_SHOWN]}: {reason}" if key in values else reason


def with_keys(settings: Schema, changes: Mapping[str, Any]) -> Schema:
    return validate(type(settings), flatten(settings.model_dump()) | flatten(changes))
