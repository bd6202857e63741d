"""Why a model gave its answer: each class along time, the graph, and what each of pooling's groups was worth."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from audiograph.audio.reading import Source
from audiograph.audio.spectrogram import MelSpectrogram, log_level
from audiograph.audio.windows import Window, read_windows
from audiograph.config.fields import Amount, Channel, Positive, Section
from audiograph.config.keys import validate
from audiograph.config.recipe import AudioSettings
from audiograph.inference.decision import DecisionRule, DecodeOptions, Prediction
from audiograph.inference.events import timeline
from audiograph.inference.groups import Grouping, gate, model_of, pool_window, score_with_gains
from audiograph.inference.predictor import Audio, Predictor, as_source
from audiograph.models.poolings import POOLINGS
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import readable

TOP_CLASSES = 5
MAX_COURSES = 8
FAINTEST_COURSE = 0.1  # a class that stays below this score is not worth a curve


class Selection(Section):
    """The part of a recording to explain."""

    start: Amount | None
    end: Positive | None
    channel: Channel | None


class Course(NamedTuple):
    """One class along time."""

    label: str
    times: np.ndarray  # (steps + 1,) the edges of the steps, in seconds into the recording
    scores: np.ndarray  # (steps,)
    threshold: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """One window. `audiograph.reports.explanation_page` turns it into a page or a picture."""

    name: str
    prediction: Prediction
    events: list[Prediction]  # those that `predict` finds, cut to the window
    courses: list[Course] = field(repr=False)  # of the classes with events, then the strongest others
    levels: list[Grouping] = field(repr=False)
    window: Window = field(repr=False)
    audio: AudioSettings = field(repr=False)
    method: str
    detector: bool  # otherwise the courses are window scores, placed by loudness
    spectrogram: np.ndarray = field(repr=False)  # (T, M)
    band_hz: np.ndarray = field(repr=False)  # (M,) centres
    spans: np.ndarray = field(repr=False)  # (N, 2) seconds into the recording that each node covers
    temporal: np.ndarray = field(repr=False)  # (N, N)
    similarity: np.ndarray = field(repr=False)  # (N, N)
    inputs: list[Path] = field(repr=False)  # which saving must not replace


def explain(
    predictor: Predictor,
    audio: Audio,
    sample_rate: int | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
) -> Explanation:
    """Explain one window of a path, or of an array with its `sample_rate`. Raises AudioError if it cannot be read.

    start, end: seconds. With `start` alone, the window there; else the most confident one of the stretch or the whole.
    channel: the channel to listen to, from 1; by default a mix of all.
    """
    selection = validate(Selection, {"start": start, "end": end, "channel": channel})
    model, settings = model_of(predictor), predictor.audio
    source = as_source(audio, sample_rate, selection.channel)
    paths = [source.audio] if isinstance(source.audio, Path) else []
    try:
        window = choose_window(predictor, source, selection.start, selection.end)
        courses, events = along_time(predictor, source, window)
    except AudioError as error:
        raise AudioError(f"{paths[0] if paths else 'the array'} {error}") from None
    [scored] = predictor.score([window])
    graph, spans, levels = pool_window(predictor, window)
    temporal = model.temporal_edges(graph.mask)[0]
    mel = MelSpectrogram(settings, getattr(model.frontend, "bank", None))
    prediction = DecisionRule(predictor.spec, DecodeOptions(top_k=TOP_CLASSES)).predict(scored)
    top = predictor.classes.index(prediction.top[0][0]) if prediction.top else int(scored.scores.argmax())
    return Explanation(
        name=readable(paths[0].name) if paths else "Array",
        prediction=prediction,
        events=events,
        courses=courses,
        levels=[with_drops(predictor, window, level, top, scored.scores[top]) for level in levels],
        window=window,
        audio=settings,
        method=POOLINGS[model.spec.model.pool].title,
        detector=model.spec.model.detect,
        spectrogram=log_level(mel(torch.tensor(window.samples[None])), settings.range_db)[0].numpy(),
        band_hz=mel.bank.argmax(0).numpy() * settings.sample_rate / settings.fft,
        spans=spans,
        temporal=temporal.numpy(),
        similarity=(graph.adj[0] * (temporal == 0)).numpy(),
        inputs=[path.absolute() for path in (*paths, predictor.path)],
    )


def choose_window(predictor: Predictor, source: Source, start: float | None, end: float | None) -> Window:
    """The window at `start`; or, of a longer stretch or a whole file, the most confident one, events first."""
    if start is not None and end is None:
        end = start + predictor.audio.window
    start = start or 0
    if end is not None and end <= start:
        raise InputError(f"end={end:g} should come after start={start:g}")
    for windows in predictor.windows([replace(source, start=start, end=end)], DecodeOptions()):
        best = max(windows, key=lambda window: (predictor.rule.rank(window.scores), window.scores.max()))
    return next(read_windows(replace(source, start=best.start, end=best.end), predictor.audio))


def along_time(predictor: Predictor, source: Source, window: Window) -> tuple[list[Course], list[Prediction]]:
    """The windows around this one are scored where `predict` places them, so that the moments are the same."""
    rule, step, hop, reach = predictor.rule, predictor.step_seconds, predictor.event_hop, 2 * predictor.audio.window
    around = replace(source, start=max(0, (window.start - reach) // hop) * hop, end=window.end + reach)
    options = DecodeOptions(mode="events")
    scored = [each for windows in predictor.windows([around], options) for each in windows]
    blocks = list(timeline(scored, step))
    events = [
        event._replace(start=max(event.start, window.start), end=min(event.end, window.end))
        for event in predictor.decode(scored, options)
        if min(event.end, window.end) - max(event.start, window.start) > step / 100
    ]
    times, scores = (np.concatenate([block[part] for block in blocks]) for part in (0, 1))
    inside = (times + step > window.start + step / 100) & (times < window.end - step / 100)
    if not inside.any():
        return [], events
    times, scores = times[inside], scores[inside]
    edges, peaks = np.append(times, times[-1] + step).clip(window.start, window.end), scores.max(0) * rule.is_event
    detected = np.isin(rule.classes, [event.label for event in events])
    count = np.clip((detected | (peaks >= FAINTEST_COURSE)).sum(), 1, max(detected.sum(), TOP_CLASSES))
    shown = np.lexsort((-peaks, ~rule.is_event, ~detected))[: min(count, MAX_COURSES)].tolist()
    return [Course(rule.classes[c], edges, scores[:, c], float(rule.event_thresholds[c])) for c in shown], events


def with_drops(predictor: Predictor, window: Window, level: Grouping, column: int, score: float) -> Grouping:
    """How far the `score` of the class at `column` falls when each group is silenced."""
    gains = [1 - gate(predictor, window, group.stretches) for group in level.groups]
    drops = [float(score - without.scores[column]) for without in score_with_gains(predictor, window, gains)]
    return level._replace(groups=[group._replace(drop=drop) for group, drop in zip(level.groups, drops, strict=True)])
