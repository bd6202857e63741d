"""Batches of a corpus on a device: cached frames or ready-made graphs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiograph.audio.augment import NOISE_CLIPS, Augmenter, excerpt
from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, FrameStore, GraphStore
from audiograph.evaluation.heldout import HeldOut
from audiograph.graph.graph import pad_graphs
from audiograph.models.classifier import AudioClassifier, Classifier, Nodes, window_logits

EVALUATION_BATCH = 16
RESIDENT_SHARE = 0.4  # of a GPU's free memory


class Batch(NamedTuple):
    inputs: tuple[Tensor | Nodes | None, ...]  # the model's arguments
    targets: Tensor  # (B, C)
    marks: Tensor | None = None  # (B, steps, C), of scenes


class Examples:
    """Indices are given on `index_device`: the GPU when the data lives there, so a step copies nothing."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        self.corpus, self.device = corpus, device
        self.index_device = torch.device("cpu")
        self.excerpt_frames: int | None = None  # to which augmentation cuts a window
        self.targets, self.owners = torch.from_numpy(corpus.targets), torch.from_numpy(corpus.owners)

    def targets_of(self, indices: Tensor) -> Tensor:
        return self.targets[self.owners[indices]].to(self.device, torch.float32)

    def batch(self, indices: Tensor, augment: bool = False) -> Batch:
        raise NotImplementedError


class FrameExamples(Examples):
    def __init__(self, corpus: Corpus, model: AudioClassifier, recipe: Recipe) -> None:
        super().__init__(corpus, model.device)
        assert isinstance(corpus.store, FrameStore)
        self.frames: np.ndarray | Tensor = corpus.store.open()
        if self.device.type == "cuda" and self.frames.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            self.frames = torch.tensor(self.frames, device=self.device)
            self.targets, self.owners = self.targets.to(self.device), self.owners.to(self.device)
            self.index_device = self.device
        noise = None
        if model.frame_encoder.reads_mel_power:
            white = torch.randn(NOISE_CLIPS, recipe.audio.samples, generator=torch.Generator().manual_seed(0))
            noise = model.frontend(white.to(self.device))
            noise = noise / noise.mean()
        self.augmenter = Augmenter(recipe.augment, noise, corpus.multi_label)
        self.members, encoder = recipe.model.members, model.frame_encoder
        if recipe.augment.excerpt:
            steps = min(max(2, round(recipe.augment.excerpt / encoder.step_seconds)), encoder.step_count)
            self.excerpt_frames = min(steps * encoder.stride, recipe.audio.frames)

    def frames_of(self, indices: Tensor) -> Tensor:
        if isinstance(self.frames, Tensor):
            return self.frames.index_select(0, indices)
        return torch.from_numpy(self.frames[indices.numpy()]).to(self.device, non_blocking=True)

    def batch(self, indices: Tensor, augment: bool = False) -> Batch:
        frames = self.frames_of(indices)
        if not augment:
            return Batch((frames,), self.targets_of(indices))
        frames = excerpt(frames, self.excerpt_frames) if self.excerpt_frames else frames
        frames, targets, edge_frames = self.augmenter(frames, self.targets_of(indices))
        if self.members > 1:  # a batch for each
            frames, targets = (part.unflatten(0, (self.members, -1)) for part in (frames, targets))
            edge_frames = None if edge_frames is None else edge_frames.view_as(frames)
        return Batch((frames, edge_frames), targets)


class GraphExamples(Examples):
    def batch(self, indices: Tensor, augment: bool = False) -> Batch:
        store = self.corpus.store
        assert isinstance(store, GraphStore)
        features, adjacencies = [], []
        for index in indices.tolist():
            x, (sources, ends) = store.features[index], store.edges[index]
            adj = np.zeros((len(x), len(x)), np.float32)
            adj[sources, ends] = adj[ends, sources] = 1
            features.append(torch.from_numpy(x))
            adjacencies.append(torch.from_numpy(adj))
        graph = pad_graphs(features, adjacencies)
        return Batch(tuple(part.to(self.device) for part in graph), self.targets_of(indices))


@torch.no_grad()
def hold_out(model: Classifier, examples: Examples, items: np.ndarray) -> HeldOut:
    model.eval()
    chosen = examples.corpus.examples_of(items)
    batches = (
        torch.from_numpy(chosen)
        .to(examples.index_device)
        .split(EVALUATION_BATCH * (16 if model.device.type == "cuda" else 1))
    )
    logits = torch.cat([window_logits(model(*examples.batch(part).inputs), model.spec) for part in batches])
    return HeldOut(logits.cpu().numpy(), examples.corpus.owners[chosen], examples.corpus.audible[chosen])
