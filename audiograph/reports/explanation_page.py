"""The page of `explain`, with the audio inside it."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from audiograph.inference.explanation import Explanation, Grouping
from audiograph.reports import explanation_figures as figures
from audiograph.reports.pages import render
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_bytes

METHODS = {"diffpool": "DiffPool", "eigenpool": "EigenPooling", "random": "Random pooling"}
WIDE_INCHES, NARROW_INCHES = 9, 4


def check_destination(out: Path | None, overwrite: bool) -> None:
    if out is not None:
        if out.suffix.lower() not in (".html", ".htm", ".png"):
            raise InputError(f"out={out} should end in .html or .png")
        check_free(out, overwrite)


def wav_of(explanation: Explanation) -> bytes:
    samples, buffer = explanation.window.samples, io.BytesIO()
    levelled = samples * (0.9 / max(np.abs(samples).max(), 1e-4))
    soundfile.write(buffer, levelled, explanation.audio.sample_rate, "PCM_16", format="WAV")
    return buffer.getvalue()


def describe_level(level: Grouping, explanation: Explanation) -> dict[str, Any]:
    edges = figures.node_edges(explanation) - explanation.window.start
    largest = max(0.05, *(abs(group.drop) for group in level.groups))
    groups = [
        {
            "name": figures.group_name(index),
            "colour": figures.group_colour(index),
            "drop": group.drop,
            "bar": abs(group.drop) / largest,
            "seconds": len(group.nodes) * edges[1],
            "spans": [[round(edges[run[0]], 4), round(edges[run[-1] + 1], 4)] for run in group.runs],
        }
        for index, group in enumerate(level.groups)
    ]
    return {"groups": groups, "certainty": level.certainty, "image": figures.pooled_figure(level)}


def page(explanation: Explanation) -> str:
    return render(
        "explanation.html",
        title=explanation.name,
        headline=figures.headline(explanation),
        explanation=explanation,
        method=METHODS.get(explanation.method),
        wide=figures.timeline_figure(explanation, WIDE_INCHES),
        narrow=figures.timeline_figure(explanation, NARROW_INCHES),
        levels=[describe_level(level, explanation) for level in explanation.levels],
        wav=wav_of(explanation),
    )


def publish_explanation(explanation: Explanation, out: Path | None) -> None:
    if out is None:
        print(page(explanation))
    else:
        write_bytes(
            out, figures.poster_figure(explanation) if out.suffix.lower() == ".png" else page(explanation).encode()
        )
    window = explanation.window
    say(f"{window.start:.2f} to {window.end:.2f} s: {figures.headline(explanation)}" + (f"; see {out}" if out else ""))
