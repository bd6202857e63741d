"""Errors that a user can mend, each told in one line."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

EXTRAS = {"transformers": "pretrained", "ray": "ray"}  # by module; `pip install .` brings all others


class InputError(ValueError):
    """The call or its input is unusable. Commands print the message and exit with status 2."""


class AudioError(InputError):
    """One recording cannot be used. A batch names it and goes on."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause naming the nearest choice, or nothing when none is near."""
    choices = list(choices)
    same_ending = [choice for choice in choices if choice.rpartition(".")[2] == word.rpartition(".")[2]]
    nearest = get_close_matches(word, same_ending, 1, 0) or get_close_matches(word, choices, 1, 0.5)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def how_to_install(module: str, extra: str | None = None) -> str:
    target = f'".[{extra}]"' if extra else "."
    return f"{module} is not installed; in your clone of audiograph, run: pip install {target}"


def missing_package(error: ModuleNotFoundError) -> str:
    """One line with the command that installs what an import lacked."""
    module = (error.name or "a package").partition(".")[0]
    return how_to_install(module, EXTRAS.get(module))


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InputError(how_to_install(module, extra))
