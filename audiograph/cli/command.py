"""Running a command: its arguments, its help and its exit status."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from audiograph.config.fields import Location
from audiograph.config.keys import Schema, fields_of, validate
from audiograph.config.lookup import read_recipe, shipped_recipes
from audiograph.config.running import Output
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError, missing_package


class Options(Output):
    example: ClassVar[str]

    def part(self, schema: type[Schema]) -> Schema:
        """The keys that come from one of its base classes."""
        return schema(**{name: getattr(self, name) for name in schema.model_fields})


class UsesCheckpoint(Options):
    checkpoint: Location | None = None
    """Model file, or a shipped model: everyday (default) or esc50."""


def execute(run: Callable[[Any], int], arguments: Sequence[str] = sys.argv[1:]) -> int:
    """Call `run` with the options that its annotation names, and return the exit status."""
    schema: type[Options] = get_type_hints(run)["options"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        wants_help = {"-h", "--help"} & set(arguments)
        values = parse(schema, [argument for argument in arguments if argument not in wants_help])
        if wants_help:
            print(help_text(schema, run.__globals__["__doc__"], values))
            return 0
        status = run(validate(schema, values))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `audiograph predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if getattr(error, "filename", None) else str(error)  # type: ignore[union-attr]
        say(f"error: {' '.join(cause.splitlines())}")
        return 2
    except ModuleNotFoundError as error:
        say(f"error: {missing_package(error)}")
        return 2
    except KeyboardInterrupt:
        say("interrupted; the same command continues from here")
        return 130


def parse(schema: type[Options], arguments: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or key.startswith("-"):
            raise InputError(f"arguments are key=value, not {argument!r}; for example: {schema.example}")
        values[key] = value
    if "recipe" in values and "recipe" in schema.model_fields:
        recipe = read_recipe(values["recipe"])
        if "grid" not in schema.model_fields and any(key.startswith(("grid.", "arms.")) for key in recipe):
            raise InputError(f"recipe={values['recipe']} is a study; run it with audiograph ablate")
        return recipe | values
    return values


def help_text(schema: type[Options], summary: str, values: dict[str, Any]) -> str:
    fields = fields_of(schema)
    lines = [summary, "", f"example: {schema.example}", ""]
    if "recipe" in fields:
        lines += [f"recipes: {', '.join(shipped_recipes())}", "Add recipe=NAME to see its values here.", ""]
    lines.append("keys and their defaults:")
    for key in sorted(fields, key=lambda key: (not fields[key].is_required(), "." in key)):
        field, choices = fields[key], ", ".join(choices_of(fields[key].annotation))
        value = shown(values.get(key, "(required)" if field.is_required() else field.default))
        lines.append(f"  {f'{key}={value}':30} {field.description}" + f" [{choices}]" * bool(choices))
    return "\n".join(lines)


def choices_of(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices_of(inner)]


def shown(value: Any) -> str:
    if isinstance(value, tuple | list | dict):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(getattr(value, "pattern", value))
