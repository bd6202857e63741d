"""The page of `explain`, with the audio inside it."""

import io
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from audiograph.inference.explanation import Explanation
from audiograph.inference.groups import Grouping
from audiograph.reports import explanation_figures as figures
from audiograph.reports.pages import render
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_bytes

WIDE_INCHES, NARROW_INCHES = 9, 4


def wav_of(explanation: Explanation) -> bytes:
    samples, buffer = explanation.window.samples, io.BytesIO()
    levelled = samples * (0.9 / max(np.abs(samples).max(), 1e-4))
    soundfile.write(buffer, levelled, explanation.audio.sample_rate, "PCM_16", format="WAV")
    return buffer.getvalue()


def describe_level(level: Grouping, start: float) -> dict[str, Any]:
    """`zero` and each bar's `left` and `width` are shares of the track."""
    drops = [group.drop or 0 for group in level.groups]
    low, high = min(0, *drops), max(figures.SMALLEST_SCALE, *drops)
    groups = [
        {
            "name": figures.group_name(index),
            "colour": figures.group_colour(index),
            "label": figures.group_label(group),
            "points": f"{100 * drop:z.1f}".replace("-", "−"),
            "left": (min(drop, 0) - low) / (high - low),
            "width": abs(drop) / (high - low),
            "seconds": np.diff(group.stretches).sum(),
            "spans": (group.stretches - start).round(4).tolist(),
        }
        for index, (group, drop) in enumerate(zip(level.groups, drops, strict=True))
    ]
    return {
        "groups": groups,
        "zero": abs(low) / (high - low),
        "certainty": level.certainty,
        "image": figures.pooled_figure(level),
    }


def page(explanation: Explanation) -> str:
    """HTML that needs no other file."""
    return render(
        "explanation.html",
        title=explanation.name,
        headline=figures.headline(explanation),
        explanation=explanation,
        method=explanation.method,
        wide=figures.timeline_figure(explanation, WIDE_INCHES),
        narrow=figures.timeline_figure(explanation, NARROW_INCHES),
        levels=[describe_level(level, explanation.window.start) for level in explanation.levels],
        wav=wav_of(explanation),
    )


def check_out(out: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.suffix.lower() not in (".html", ".htm", ".png"):
        raise InputError(f"out={out} should end in .html or .png")
    check_free(out, overwrite, inputs)


def save(explanation: Explanation, out: str | PathLike[str], overwrite: bool = False) -> None:
    """Write the page to an .html file, or everything as one picture to a .png file."""
    check_out(out := Path(out), overwrite, explanation.inputs)
    write_bytes(out, figures.poster_figure(explanation) if out.suffix.lower() == ".png" else page(explanation).encode())
