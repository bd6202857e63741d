"""Why a model gave its answer: the graph, the groups that pooling formed, and what each was worth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiograph.audio.reading import Source
from audiograph.audio.spectrogram import MelSpectrogram, log_level
from audiograph.audio.windows import Window, read_windows
from audiograph.config.recipe import AudioSettings
from audiograph.graph.graph import coarsen
from audiograph.inference.decision import DecisionRule, DecodeOptions, Prediction, ScoredWindow
from audiograph.inference.predictor import Predictor
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.poolings import POOLINGS
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import readable

TOP_CLASSES = 5
FADE_SECONDS = 0.01


class Group(NamedTuple):
    nodes: np.ndarray  # the input nodes in it, ascending
    stretches: np.ndarray  # (stretches, 2) seconds into the window that they cover
    drop: float  # of the top class's score, when these moments are silenced


def joined(spans: np.ndarray) -> np.ndarray:
    """Spans (n, 2), with those that touch made one."""
    starts, ends = np.unique(spans, axis=0).T
    apart = starts[1:] > ends[:-1]
    return np.column_stack([starts[np.append(True, apart)], ends[np.append(apart, True)]])


class Grouping(NamedTuple):
    """One pooling level. Groups are ordered by their first moment."""

    groups: list[Group]
    adjacency: np.ndarray  # of the pooled graph, between these groups
    certainty: float  # mean weight of each node's first choice; 1 for a hard partition


class Explanation(NamedTuple):
    name: str
    window: Window
    audio: AudioSettings
    method: str
    prediction: Prediction
    spectrogram: np.ndarray  # (T, M)
    band_hz: np.ndarray  # (M,) centres
    spans: np.ndarray  # (N, 2) seconds into the window that each node covers
    temporal: np.ndarray  # (N, N)
    similarity: np.ndarray  # (N, N)
    levels: list[Grouping]


def explain(
    predictor: Predictor, path: Path, start: float | None = None, end: float | None = None, channel: int | None = None
) -> Explanation:
    if not path.is_file():
        raise InputError(f"input={path} " + ("is a folder" if path.is_dir() else "does not exist"))
    try:
        window = choose_window(predictor, path, start, end, channel)
    except AudioError as error:
        raise InputError(f"{path} {error}") from None
    model, audio = load_audio_checkpoint(predictor.path).for_inference(), predictor.audio
    scores, embedding = (part[0] for part in predictor.engine.score(window.samples[None]))
    prediction = DecisionRule(predictor.spec, DecodeOptions(top_k=TOP_CLASSES)).predict(
        ScoredWindow(window.start, window.end, scores, embedding)
    )
    waveform = torch.from_numpy(window.samples[None])
    nodes = model.nodes(model.frontend(waveform))
    graph = model.connect(nodes)
    temporal = model.temporal_edges(graph.mask)[0]
    mel = MelSpectrogram(audio, getattr(model.frontend, "bank", None))
    spans = (model.frame_encoder.steps.numpy()[:, None] + [0, 1]) * model.frame_encoder.step_seconds

    levels, label_of = [], torch.arange(nodes.x.shape[1])
    for level in model.classify(graph).levels:
        assignment = level.pooled.assignment[0]
        label_of = assignment.argmax(1)[label_of]
        clusters = list(dict.fromkeys(label_of.tolist()))
        members: Tensor = label_of[:, None] == torch.tensor(clusters)
        groups = [
            Group(np.flatnonzero(inside), joined(spans[inside]), drop_without(predictor, window, spans[inside], scores))
            for inside in members.T.numpy()
        ]
        adjacency = coarsen(graph.adj, members[None].float())[0].numpy()
        levels.append(Grouping(groups, adjacency, float(assignment.amax(1)[level.graph.mask[0]].mean())))
    return Explanation(
        readable(path.name),
        window,
        audio,
        POOLINGS[model.spec.model.pool].title,
        prediction,
        log_level(mel(waveform), audio.range_db)[0].numpy(),
        mel.bank.argmax(0).numpy() * audio.sample_rate / audio.fft,
        spans,
        temporal.numpy(),
        (graph.adj[0] * (temporal == 0)).numpy(),
        levels,
    )


def choose_window(
    predictor: Predictor, path: Path, start: float | None, end: float | None, channel: int | None
) -> Window:
    """The window at `start`; or, of a longer stretch or a whole file, the most confident one."""
    if start is not None and end is None:
        end = start + predictor.audio.window
    start = start or 0
    if end is not None and end <= start:
        raise InputError(f"end={end:g} should come after start={start:g}")
    for windows in predictor.windows([Source(path, 0, start, end, channel)], DecodeOptions()):
        best = max(windows, key=lambda window: window.scores.max())
    return next(read_windows(Source(path, 0, best.start, best.end, channel), predictor.audio))


def drop_without(predictor: Predictor, window: Window, spans: np.ndarray, scores: np.ndarray) -> float:
    kept = np.ones(len(window.samples))
    for first, last in (spans * predictor.audio.sample_rate).round().astype(int):
        kept[first:last] = 0
    # Fading the cuts keeps them from sounding like clicks.
    taper = np.hanning(round(FADE_SECONDS * predictor.audio.sample_rate) + 2)
    gain = np.convolve(np.pad(kept, len(taper), "edge"), taper / taper.sum(), "same")[len(taper) : -len(taper)]
    remaining, _ = predictor.engine.score((window.samples * gain).astype(np.float32)[None])
    return float(scores.max() - remaining[0, scores.argmax()])
