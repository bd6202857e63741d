"""Scoring any checkpoint on labelled recordings."""

from typing import Any, NamedTuple

import numpy as np

from audiograph.config.options import Decision, EvaluateOptions
from audiograph.config.recipe import DataSettings
from audiograph.datasets.corpus import target_matrix
from audiograph.datasets.listing import clips_for_model, list_clips
from audiograph.inference.predictor import Predictor
from audiograph.runtime.console import progress, say
from audiograph.runtime.errors import AudioError, InputError
from audiograph.training import metrics


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    confusion: np.ndarray
    predictions: list[list[Any]]


def evaluate(options: EvaluateOptions) -> Evaluation:
    listing = list_clips(DataSettings(root=options.data.root))
    predictor = Predictor(options.checkpoint, options.device)
    classes = predictor.classes
    clips = clips_for_model(listing, classes, options.folds)
    scored, scores, skipped = [], [], []
    streams = predictor.windows((clip.source for clip in clips), Decision(), workers=options.workers)
    with progress("scoring", len(clips)) as report:
        for windows, clip in zip(streams, clips, strict=True):
            try:
                scores.append(predictor.judge.merge(windows).scores)
                scored.append(clip)
            except AudioError as error:
                skipped.append(f"{clip.name}: {error}")
                say(f"skipped {skipped[-1]}")
            report(len(scored) + len(skipped))
    if not scored:
        raise InputError("none of the clips can be read")
    targets = target_matrix([clip.labels for clip in scored], classes)
    verdicts = metrics.verdicts_of(predictor.judge, np.stack(scores), targets)
    names = [clip.name for clip in scored]
    figures = metrics.summary(verdicts, classes) | {
        "calibration_error": metrics.calibration_error(verdicts),
        "mistakes": metrics.worst_mistakes(verdicts, names, classes),
        "skipped": skipped,
    }
    return Evaluation(figures, metrics.confusion(verdicts), list(metrics.prediction_rows(verdicts, names, classes)))
