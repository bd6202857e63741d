"""The groups of moments that pooling forms in one window, each with a label of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from audiograph.audio.windows import Window, read_windows
from audiograph.graph.graph import Graph, coarsen
from audiograph.inference.decision import ScoredWindow
from audiograph.inference.events import SUSTAIN
from audiograph.inference.exports import is_export
from audiograph.inference.predictor import Audio, Predictor, as_source
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.classifier import AudioClassifier
from audiograph.runtime.errors import InputError
from audiograph.runtime.jobs import batched

FADE_SECONDS = 0.01
MODELS: WeakKeyDictionary[Predictor, AudioClassifier] = WeakKeyDictionary()


class Group(NamedTuple):
    nodes: np.ndarray  # the input nodes in it, ascending
    stretches: np.ndarray  # (stretches, 2) seconds into the recording that they cover
    label: str  # empty if nothing is heard in it
    confidence: float
    drop: float | None = None  # of the top class's score when the group is silenced; only `explain` measures it


class Grouping(NamedTuple):
    """One pooling level. Groups are ordered by their first moment."""

    groups: list[Group]
    adjacency: np.ndarray  # of the pooled graph, between these groups
    certainty: float  # mean weight of each node's first choice; 1 for a hard partition


class PooledWindow(NamedTuple):
    graph: Graph  # a batch of one
    spans: np.ndarray  # (N, 2) seconds into the recording that each node covers
    levels: list[Grouping]


def window_groups(
    predictor: Predictor, audio: Audio, sample_rate: int | None = None, *, start: float = 0, channel: int | None = None
) -> list[Group]:
    """The first level's groups in the window that begins at `start`; none if the model does not pool."""
    source = replace(as_source(audio, sample_rate, channel), start=start, end=start + predictor.audio.window)
    levels = pool_window(predictor, next(read_windows(source, predictor.audio))).levels
    return levels[0].groups if levels else []


def model_of(predictor: Predictor) -> AudioClassifier:
    """An engine gives only scores, so the graph needs the model itself. It is kept as long as the predictor."""
    if is_export(predictor.path):
        raise InputError(f"{predictor.path} is an export, which hides its graph; explain needs the .safetensors file")
    if predictor not in MODELS:
        MODELS[predictor] = predictor.engine.model or load_audio_checkpoint(predictor.path).for_inference()
    return MODELS[predictor]


def pool_window(predictor: Predictor, window: Window) -> PooledWindow:
    model = model_of(predictor)
    graph = model.connect(model.nodes(model.frontend(torch.tensor(window.samples[None]))))
    steps = model.frame_encoder.steps.numpy()
    spans = window.start + (steps[:, None] + [0, 1]) * model.frame_encoder.step_seconds
    moments = predictor.score([window], ["moments"])[0].moments if predictor.spec.model.detect else None

    levels, cluster_of = [], torch.arange(len(steps))
    for level in model.classify(graph).levels:
        assignment = level.pooled.assignment[0]
        cluster_of = assignment.argmax(1)[cluster_of]
        members = cluster_of[:, None] == torch.tensor(list(dict.fromkeys(cluster_of.tolist())))
        nodes = [np.flatnonzero(inside) for inside in members.T.numpy()]
        stretches = [joined(spans[inside]) for inside in nodes]
        if moments is None:
            labels = labels_alone(predictor, window, stretches)
        else:
            labels = [label_of_moments(predictor, moments[steps[inside]]) for inside in nodes]
        groups = [Group(inside, times, *label) for inside, times, label in zip(nodes, stretches, labels, strict=True)]
        adjacency = coarsen(graph.adj, members[None].float())[0].numpy()
        levels.append(Grouping(groups, adjacency, float(assignment.amax(1)[level.graph.mask[0]].mean())))
    return PooledWindow(graph, spans, levels)


def joined(spans: np.ndarray) -> np.ndarray:
    """Spans (n, 2), with those that touch made one."""
    starts, ends = np.unique(spans, axis=0).T
    apart = starts[1:] > ends[:-1]
    return np.column_stack([starts[np.append(True, apart)], ends[np.append(apart, True)]])


def label_of_moments(predictor: Predictor, moments: np.ndarray) -> tuple[str, float]:
    """As for an event, a class must reach its threshold in the `moments` (steps, C) and be sustained over them."""
    thresholds, means = predictor.rule.event_thresholds, moments.mean(0)
    heard = (moments.max(0) >= thresholds) & (means > SUSTAIN * thresholds)
    if not heard.any():
        return "", float(means.max())
    best = int((means * heard).argmax())
    return predictor.classes[best], float(means[best])


def labels_alone(predictor: Predictor, window: Window, stretches: Sequence[np.ndarray]) -> list[tuple[str, float]]:
    """A model without moments is asked about each group with the rest silenced."""
    scored = score_with_gains(predictor, window, [gate(predictor, window, each) for each in stretches])
    return [(row.label, row.confidence) for row in map(predictor.rule.predict, scored)]


def gate(predictor: Predictor, window: Window, stretches: np.ndarray) -> np.ndarray:
    """A gain (S,) of 1 in the `stretches` and 0 elsewhere. Fading the cuts keeps them from sounding like clicks."""
    rate, inside = predictor.audio.sample_rate, np.zeros(len(window.samples))
    for first, last in ((stretches - window.start) * rate).round().astype(int):
        inside[first:last] = 1
    taper = np.hanning(round(FADE_SECONDS * rate) + 2)
    return np.convolve(np.pad(inside, len(taper), "edge"), taper / taper.sum(), "same")[len(taper) : -len(taper)]


def score_with_gains(predictor: Predictor, window: Window, gains: Sequence[np.ndarray]) -> list[ScoredWindow]:
    offset = window.samples.mean()  # a recorder's constant offset stays, or every cut would be a step
    changed = [
        window._replace(samples=(offset + (window.samples - offset) * gain).astype(np.float32)) for gain in gains
    ]
    return [scored for batch in batched(changed, predictor.batch_size) for scored in predictor.score(list(batch))]
