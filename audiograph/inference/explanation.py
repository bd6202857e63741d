"""Why a model gave its answer: the graph, the groups that pooling formed, and what each was worth."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiograph.audio.reading import Source
from audiograph.audio.spectrogram import MelSpectrogram, log_level
from audiograph.audio.windows import Window, read_windows
from audiograph.config.blueprint import checkpoint_path
from audiograph.config.options import Decision, ExplainOptions
from audiograph.config.recipe import AudioSettings
from audiograph.graph.graph import coarsen
from audiograph.inference.predictor import Predictor
from audiograph.inference.results import Prediction, ScoredWindow
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.classifier import Nodes
from audiograph.runtime.errors import AudioError, InputError
from audiograph.runtime.files import readable

TOP_CLASSES = 5
FADE_SECONDS = 0.01


class Group(NamedTuple):
    nodes: np.ndarray  # the input nodes in it, ascending
    drop: float  # of the top class's score, when these moments are silenced

    @property
    def runs(self) -> list[np.ndarray]:
        """Its stretches of consecutive nodes."""
        return np.split(self.nodes, np.flatnonzero(np.diff(self.nodes) > 1) + 1)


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
    temporal: np.ndarray  # (N, N)
    similarity: np.ndarray  # (N, N)
    levels: list[Grouping]


def explain(options: ExplainOptions) -> Explanation:
    if not options.input.is_file():
        raise InputError(f"input={options.input} " + ("is a folder" if options.input.is_dir() else "does not exist"))
    predictor = Predictor(options.checkpoint, "cpu")
    try:
        window = choose_window(predictor, options)
    except AudioError as error:
        raise InputError(f"{options.input} {error}") from None
    model, audio = load_audio_checkpoint(checkpoint_path(options.checkpoint)).for_inference(), predictor.audio
    scores, embedding = (part[0] for part in predictor.engine.score(window.samples[None]))
    prediction = predictor.judge.predict(
        ScoredWindow(window.start, window.end, scores, embedding), Decision(top_k=TOP_CLASSES)
    )
    waveform = torch.from_numpy(window.samples[None])
    nodes = model.nodes(model.frontend(waveform))
    graph = model.connect(nodes)
    temporal = model.connect(Nodes(nodes.x, torch.zeros_like(nodes.audible))).adj[0]
    mel = model.frontend if isinstance(model.frontend, MelSpectrogram) else MelSpectrogram(audio)

    levels, label_of = [], torch.arange(nodes.x.shape[1])
    for level in model.classify(graph).levels:
        assignment = level.pooled.assignment[0]
        label_of = assignment.argmax(1)[label_of]
        clusters = list(dict.fromkeys(label_of.tolist()))
        members: Tensor = label_of[:, None] == torch.tensor(clusters)
        groups = [
            Group(np.flatnonzero(inside), drop_without(predictor, window, inside, scores))
            for inside in members.T.numpy()
        ]
        adjacency = coarsen(graph.adj, members[None].float())[0].numpy()
        levels.append(Grouping(groups, adjacency, float(assignment.amax(1)[level.graph.mask[0]].mean())))
    return Explanation(
        readable(options.input.name),
        window,
        audio,
        model.blueprint.recipe.model.pool,
        prediction,
        log_level(mel(waveform), audio.range_db)[0].numpy(),
        mel.bank.argmax(0).numpy() * audio.sample_rate / audio.fft,
        temporal.numpy(),
        (graph.adj[0] * (temporal == 0)).numpy(),
        levels,
    )


def choose_window(predictor: Predictor, options: ExplainOptions) -> Window:
    """The window at `start`; or, of a longer stretch or a whole file, the most confident one."""
    start, end, length = options.start or 0, options.end, predictor.audio.window
    if end is not None and end <= start:
        raise InputError(f"end={end:g} should come after start={start:g}")
    if options.start is not None and end is None:
        end = start + length
    for windows in predictor.windows([Source(options.input, 0, start, end, options.channel)], Decision()):
        best = max(windows, key=lambda window: window.scores.max())
    return next(read_windows(Source(options.input, 0, best.start, best.end, options.channel), predictor.audio))


def drop_without(predictor: Predictor, window: Window, inside: np.ndarray, scores: np.ndarray) -> float:
    size = len(window.samples)
    kept = ~inside[np.arange(size) * len(inside) // size]
    # Fading the cuts keeps them from sounding like clicks.
    taper = np.hanning(round(FADE_SECONDS * predictor.audio.sample_rate) + 2)
    gain = np.convolve(np.pad(kept, len(taper), "edge"), taper / taper.sum(), "same")[len(taper) : -len(taper)]
    remaining, _ = predictor.engine.score((window.samples * gain).astype(np.float32)[None])
    return float(scores.max() - remaining[0, scores.argmax()])
