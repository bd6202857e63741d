"""The ways to shift a clip, from an exact relabelling to plainly wrong edges, and what each does to a model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiograph.audio.shift import Fill, shift, take_steps
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import LossSettings
from audiograph.datasets.clips import Clip
from audiograph.evaluation.metrics import decide
from audiograph.graph.graph import Graph
from audiograph.graph.losses import clusters_in_use, entropy_loss, link_loss, predicted_links, uniform_assignment
from audiograph.inference.decision import DecisionRule
from audiograph.models.classifier import AudioClassifier, Nodes, Output, to_scores, window_logits
from audiograph.models.graph_encoder import position_features

MAX_CLIPS = 200
BATCH = 16
WINDOWS_SEARCHED = 12
EDGE_CHANGE = 0.01

Probes = list[dict[str, Any]]  # a row of means per condition and shift
SHIFT_SHARES = (0, 0.12, 0.28, 0.48)  # of the window; at least one node
CONDITIONS = {
    "none": "No shift",
    "permute": "Permute nodes and edges together",
    "roll_ring": "Roll the nodes, rebuild a ring",
    "roll_chain": "Roll the nodes, rebuild a chain",
    "roll_waveform": "Roll the waveform by whole nodes",
    "roll_fraction": "Roll the waveform by a fraction more",
    "zero_fill": "Shift the waveform, fill with zeros",
    "stale_edges": "Roll the nodes, keep the old edges",
    "position": "Roll the nodes, positions in assign_x",
}


class View(NamedTuple):
    graph: Graph
    assign_x: Tensor | None = None
    steps: Tensor | None = None  # of its nodes, if they are out of the encoder's order


class Trial(NamedTuple):
    condition: str
    nodes: int  # size of the shift
    before: View
    after: View
    undo: Tensor  # (B, N): where each node of `before` is in `after`


def reorder(matrix: Tensor, order: Tensor) -> Tensor:
    """The rows and columns of (B, N, N) in a new order."""
    return take_steps(take_steps(matrix, order).mT, order).mT


def with_position(model: AudioClassifier, graph: Graph) -> View:
    """A model that was not trained with position features gets them added to its assignment input."""
    if model.graph_encoder.with_position:
        return View(graph)
    positions = position_features(graph.mask, model.frame_encoder.steps)
    x = model.classify(graph).features[0] if model.graph_encoder.context else graph.x
    columns = torch.arange(x.shape[2], device=positions.device) % positions.shape[2]
    return View(graph, x + positions[..., columns] * x.std((1, 2), keepdim=True))


def trials(model: AudioClassifier, waveform: Tensor) -> Iterator[Trial]:
    nodes = model.nodes(model.frontend(waveform))
    batch, count = nodes.audible.shape
    encoder = model.frame_encoder
    unmoved = torch.arange(count, device=waveform.device).expand(batch, -1)
    by_step = encoder.steps.argsort(stable=True).view(encoder.step_count, -1)
    samples_per_step = encoder.step_seconds * model.spec.audio.sample_rate
    plain = View(model.connect(nodes))
    rebuilt = {kind: View(model.connect(nodes, kind)) for kind in ("ring", "chain")}
    positioned = with_position(model, plain.graph)
    yield Trial("none", 0, plain, plain, unmoved)

    order = torch.randperm(count, generator=torch.Generator().manual_seed(0)).to(waveform.device).expand(batch, -1)
    permuted = plain.graph._replace(x=take_steps(nodes.x, order), adj=reorder(plain.graph.adj, order))
    yield Trial("permute", 0, plain, View(permuted, steps=encoder.steps[order[0]]), order.argsort(1))

    def from_waveform(size: float, fill: Fill) -> View:
        offsets = unmoved.new_full((batch,), round(size * samples_per_step))
        return View(model.connect(model.nodes(model.frontend(shift(waveform, offsets, fill)))))

    for size in sorted({max(1, round(share * encoder.step_count)) for share in SHIFT_SHARES}):
        undo = by_step.roll(-size, 0).flatten()[by_step.flatten().argsort()].expand(batch, -1)
        rolled = Nodes(*(take_steps(part, undo.argsort(1)) for part in nodes))
        for kind, before in rebuilt.items():
            yield Trial(f"roll_{kind}", size, before, View(model.connect(rolled, kind)), undo)
        yield Trial("roll_waveform", size, plain, from_waveform(size, "circular"), undo)
        yield Trial("roll_fraction", size, plain, from_waveform(size + 0.4, "circular"), undo)
        yield Trial("zero_fill", size, plain, from_waveform(size, "zeros"), undo)
        yield Trial("stale_edges", size, plain, View(plain.graph._replace(x=rolled.x)), undo)
        yield Trial("position", size, positioned, with_position(model, model.connect(rolled)), undo)


class Example(NamedTuple):
    """One clip's first level before and after a shift."""

    title: str
    adjacency: tuple[np.ndarray, np.ndarray]
    assignment: tuple[np.ndarray, np.ndarray]


def waveforms(model: AudioClassifier, clips: Sequence[Clip]) -> Tensor:
    """The loudest of each clip's first windows."""
    audio = model.spec.audio
    candidates = (islice(read_windows(clip.source, audio), WINDOWS_SEARCHED) for clip in clips)
    loudest = [max((window.samples for window in windows), key=np.var) for windows in candidates]
    return torch.from_numpy(np.stack(loudest)).to(model.device)


@torch.no_grad()
def probe(model: AudioClassifier, clips: Sequence[Clip], settings: LossSettings) -> Probes:
    if len(clips) > MAX_CLIPS:
        clips = [clips[index] for index in np.random.default_rng(0).permutation(len(clips))[:MAX_CLIPS]]
    values: dict[tuple[str, int], dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for first in range(0, len(clips), BATCH):
        batch = clips[first : first + BATCH]
        targets = torch.tensor([[name in clip.labels for name in model.spec.classes] for clip in batch])
        baselines: dict[int, Output] = {}
        for trial in trials(model, waveforms(model, batch)):
            if id(trial.before) not in baselines:
                baselines[id(trial.before)] = model.classify(*trial.before)
            measured = measure(model, trial, baselines[id(trial.before)], targets, settings)
            for name, per_clip in measured.items():
                values[trial.condition, trial.nodes][name].append(per_clip.float())
    return [
        {"condition": condition, "shift_nodes": size, "shift_seconds": size * model.frame_encoder.step_seconds}
        | {name: torch.cat(parts).mean().item() for name, parts in figures.items()}
        for (condition, size), figures in values.items()
    ]


def measure(
    model: AudioClassifier, trial: Trial, before: Output, targets: Tensor, settings: LossSettings
) -> dict[str, Tensor]:
    after = model.classify(*trial.after)
    top, spec = after.logits.argmax(1), model.spec
    scores = to_scores(window_logits(after, spec), spec.independent, spec.temperature)
    changed = (reorder(trial.after.graph.adj, trial.undo) - trial.before.graph.adj).abs() > EDGE_CHANGE
    figures = {
        "accuracy": torch.from_numpy(decide(DecisionRule(model.spec), scores.cpu().numpy(), targets.numpy()).correct),
        "flips": top != before.logits.argmax(1),
        "logit_change": (after.logits - before.logits).abs().amax(1),
        "edges": (trial.before.graph.adj > EDGE_CHANGE).sum((1, 2)) / 2,
        "edges_changed": changed.sum((1, 2)) / 2,
    }
    if not after.levels:
        return figures
    old, new = (output.levels[0].pooled.assignment for output in (before, after))

    def link(assignment: Tensor, view: View) -> Tensor:
        return link_loss(assignment, view.graph.adj, view.graph.mask, settings.link_form, settings.adj_hop)

    together, restored = predicted_links(old), reorder(predicted_links(new), trial.undo)
    loss = link(new, trial.after)
    return figures | {
        "link_loss": loss,
        "link_loss_uniform": link(uniform_assignment(new), trial.after),
        "link_loss_change": (loss - link(old, trial.before)).abs(),
        "agreement": torch.minimum(together, restored).sum((1, 2)) / torch.maximum(together, restored).sum((1, 2)),
        "entropy": entropy_loss(new),
        "clusters_in_use": clusters_in_use(new),
    }


def mean_probes(models: Sequence[Probes]) -> Probes:
    return [
        {
            key: value if key.startswith(("condition", "shift")) else float(np.mean([row[key] for row in rows]))
            for key, value in rows[0].items()
        }
        for rows in zip(*models, strict=True)
    ]


@torch.no_grad()
def example(model: AudioClassifier, clips: Sequence[Clip]) -> Example | None:
    """Of the first few clips, the one with most clusters in use, rolled by about a quarter."""
    clips = clips[:BATCH]
    rolls = [trial for trial in trials(model, waveforms(model, clips)) if trial.condition == "roll_waveform"]
    trial = rolls[len(rolls) // 2]
    before, after = (model.classify(*view).levels for view in (trial.before, trial.after))
    if not before:
        return None
    index = int(clusters_in_use(before[0].pooled.assignment).argmax())
    adjacency = [levels[0].graph.adj[index].cpu().numpy() for levels in (before, after)]
    assignment = [levels[0].pooled.assignment[index].cpu().numpy() for levels in (before, after)]
    title = f"{clips[index].name} ({', '.join(clips[index].labels)}), waveform rolled by {trial.nodes} nodes"
    return Example(title, (adjacency[0], adjacency[1]), (assignment[0], assignment[1]))
