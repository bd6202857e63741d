"""Scoring any checkpoint on labelled recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from audiograph.datasets.clips import Clip
from audiograph.datasets.corpus import target_matrix
from audiograph.evaluation import metrics
from audiograph.inference.decision import DecisionRule, DecodeOptions
from audiograph.inference.predictor import Predictor
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import AudioError, InputError


def evaluate(
    predictor: Predictor, clips: Sequence[Clip], options: DecodeOptions | None = None
) -> tuple[dict[str, Any], np.ndarray, list[list[Any]]]:
    """The metrics, the confusion matrix and the table of predictions."""
    classes, rule = predictor.classes, DecisionRule(predictor.spec, options)
    scored, scores, skipped = [], [], []
    streams = predictor.windows((replace(clip.source, channel=rule.options.channel) for clip in clips), rule.options)
    with progress("scoring", len(clips)) as report:
        for windows, clip in zip(streams, clips, strict=True):
            try:
                scores.append(rule.merge(windows).scores)
                scored.append(clip)
            except AudioError as error:
                skipped.append(f"{clip.name}: {error}")
                say(f"skipped {skipped[-1]}")
            report(len(scored) + len(skipped))
    if not scored:
        raise InputError(f"none of the clips can be read, such as {skipped[0]}")
    targets = target_matrix([clip.labels for clip in scored], classes)
    decisions = metrics.decide(rule, np.stack(scores), targets)
    names = [clip.name for clip in scored]
    figures = metrics.summary(decisions, classes) | {
        "calibration_error": metrics.calibration_error(decisions),
        "mistakes": metrics.worst_mistakes(decisions, names, classes),
        "skipped": skipped,
    }
    return (figures, metrics.confusion(decisions), list(metrics.prediction_rows(decisions, names, classes)))
