"""Errors that a user can mend, each told in one line."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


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


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InputError(f'{module} is not installed; in your clone of audiograph, run: pip install ".[{extra}]"')
