"""The page of `explain`, with the audio inside it."""

import io
from typing import Any

import numpy as np
import soundfile

from audiograph.inference.explanation import Explanation, Grouping
from audiograph.reports import explanation_figures as figures
from audiograph.reports.pages import render

WIDE_INCHES, NARROW_INCHES = 9, 4


def wav_of(explanation: Explanation) -> bytes:
    samples, buffer = explanation.window.samples, io.BytesIO()
    levelled = samples * (0.9 / max(np.abs(samples).max(), 1e-4))
    soundfile.write(buffer, levelled, explanation.audio.sample_rate, "PCM_16", format="WAV")
    return buffer.getvalue()


def describe_level(level: Grouping) -> dict[str, Any]:
    largest = max(0.05, *(abs(group.drop) for group in level.groups))
    groups = [
        {
            "name": figures.group_name(index),
            "colour": figures.group_colour(index),
            "drop": group.drop,
            "bar": abs(group.drop) / largest,
            "seconds": np.diff(group.stretches).sum(),
            "spans": group.stretches.round(4).tolist(),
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
        method=explanation.method,
        wide=figures.timeline_figure(explanation, WIDE_INCHES),
        narrow=figures.timeline_figure(explanation, NARROW_INCHES),
        levels=[describe_level(level) for level in explanation.levels],
        wav=wav_of(explanation),
    )
