"""Measuring what each kind of shift does to a trained model."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiograph.ablation.conditions import Trial, View, reorder, trials
from audiograph.audio.windows import read_windows
from audiograph.config.recipe import LossSettings
from audiograph.datasets.corpus import Clip
from audiograph.evaluation.metrics import decide
from audiograph.graph.losses import clusters_in_use, entropy_loss, link_loss, predicted_links, uniform_assignment
from audiograph.inference.decision import DecisionRule
from audiograph.models.classifier import AudioClassifier, Output, to_scores

MAX_CLIPS = 200
BATCH = 16
WINDOWS_SEARCHED = 12
EDGE_CHANGE = 0.01

Probes = list[dict[str, Any]]  # a row of means per condition and shift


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
    top, scores = after.logits.argmax(1), to_scores(after.logits, model.spec.multi_label, model.spec.temperature)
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
