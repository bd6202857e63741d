"""The one path from input to scores: audio, frames, nodes, edges, pooling, scores."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from audiograph.graph.block import MaskedBatchNorm
from audiograph.graph.edges import similarity_edges, temporal_edges
from audiograph.graph.eigenpool import EigenPool
from audiograph.graph.graph import Graph, node_mask
from audiograph.models.encoders import encoder_class
from audiograph.models.encoders.base import FrameEncoder
from audiograph.models.graph_encoder import GraphEncoder, Level
from audiograph.models.moments import MomentHead, presence_logits
from audiograph.models.spec import ModelSpec

CLASS_LAYER = re.compile(r"(others\.\d+\.|moment_head\.)?output")


class Output(NamedTuple):
    logits: Tensor  # (B, C)
    embedding: Tensor
    levels: list[Level]
    features: Sequence[Tensor] = ()  # of the nodes, then of each level's clusters
    moments: Tensor | None = None  # (B, steps, C) logits, from a detector
    members: Sequence["Output"] = ()  # of an ensemble in training


class Nodes(NamedTuple):
    x: Tensor  # (B, N, F)
    audible: Tensor  # (B, N)


class Scores(NamedTuple):
    """What a model makes of windows. All parts are zero for digital silence."""

    scores: Tensor  # (B, C)
    embedding: Tensor
    nodes: Tensor  # (B, steps, F)
    moments: Tensor | None  # (B, steps, C), from a detector


def append_null_logit(logits: Tensor) -> Tensor:
    """Append the fixed logit of "none of the classes", which unlabelled noise trains the others against."""
    return nn.functional.pad(logits, (0, 1))


def to_scores(logits: Tensor, independent: bool, temperature: float = 1) -> Tensor:
    scaled = logits / temperature
    return scaled.sigmoid() if independent else append_null_logit(scaled).softmax(1)[:, :-1]


def class_loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        return binary_cross_entropy_with_logits(logits, targets) * logits.shape[1]
    completed = torch.cat([targets, 1 - targets.sum(1, keepdim=True)], dim=1)
    return -(completed * append_null_logit(logits).log_softmax(1)).sum(1).mean()


def smoothed(targets: Tensor, amount: float) -> Tensor:
    return targets.lerp(targets.mean(1, keepdim=True), amount)


class Classifier(nn.Module):
    """A graph encoder and its prediction MLP."""

    def __init__(self, spec: ModelSpec, features: int, nodes: int) -> None:
        super().__init__()
        self.spec, self.node_count = spec, nodes
        settings = spec.model
        self.graph_encoder = GraphEncoder(settings, features, nodes)
        width = self.graph_encoder.out_features
        self.head = nn.Sequential(nn.Identity() if settings.norm == "none" else nn.BatchNorm1d(width))
        for hidden in settings.head:
            self.head.extend([nn.Dropout(settings.head_dropout), nn.Linear(width, hidden), nn.ReLU()])
            width = hidden
        self.head.append(nn.Dropout(settings.head_dropout))
        self.output = nn.Linear(width, len(spec.classes))

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def needs_eigensolver(self) -> bool:
        """Which neither ONNX nor a CUDA graph can hold."""
        nodes = self.node_count
        for pool in self.graph_encoder.modules():
            if isinstance(pool, EigenPool):
                if pool.needs_eigensolver(nodes):
                    return True
                nodes = pool.clusters(nodes)
        return False

    def class_layers(self) -> dict[str, nn.Linear]:
        """The layers that have a row for each class, by name."""
        found = ((name, layer) for name, layer in self.named_modules() if CLASS_LAYER.fullmatch(name))
        return {name: layer for name, layer in found if isinstance(layer, nn.Linear)}

    def classify(self, graph: Graph, assign_x: Tensor | None = None, steps: Tensor | None = None) -> Output:
        embedding, levels, features = self.graph_encoder(*graph, assign_x, steps)
        return Output(self.output(self.head(embedding)).float(), embedding, levels, features)


def window_logits(output: Output, spec: ModelSpec) -> Tensor:
    """(B, C), for `to_scores`. A gated detector's score is the geometric mean of a class's presence and its share."""
    if output.moments is None:
        return output.logits
    presence = presence_logits(output.moments)
    if spec.multi_label:
        return presence
    share = append_null_logit(output.logits).softmax(1)[:, :-1]
    score = ((presence.sigmoid() * share).sqrt() if spec.gated else share).clamp(1e-7, 1 - 1e-6)
    return score.log() - (1 - score).log()


class GraphClassifier(Classifier):
    """For data that already is graphs."""

    def __init__(self, spec: ModelSpec) -> None:
        assert spec.graph_shape is not None
        nodes, features = spec.graph_shape
        super().__init__(spec, features, nodes)
        self.standardise = MaskedBatchNorm(features)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor) -> Output:
        edges = self.spec.edges
        if edges.temporal == "none" and edges.neighbours == 0:
            adj = torch.zeros_like(adj)
        return self.classify(Graph(self.standardise(x, mask), adj, mask))


class AudioClassifier(Classifier):
    def __init__(self, spec: ModelSpec, mel_bank: Tensor | None = None) -> None:
        frame_encoder = encoder_class(spec)(spec)
        super().__init__(spec, frame_encoder.out_features, frame_encoder.nodes)
        self.frontend, self.frame_encoder = frame_encoder.make_frontend(mel_bank), frame_encoder
        features = self.graph_encoder.level_features
        self.moment_head = MomentHead(spec.model, features, len(spec.classes)) if spec.model.detect else None

    def forward(self, frames: Tensor | Nodes, edge_frames: Tensor | None = None) -> Output:
        """From frames (B, T, M), or from nodes that a frozen frame encoder has already made of them."""
        nodes = frames if isinstance(frames, Nodes) else self.nodes(frames)
        graph = self.connect(nodes if edge_frames is None else self.nodes(edge_frames))
        return self.classify(graph._replace(x=nodes.x))

    def nodes(self, frames: Tensor) -> Nodes:
        return Nodes(self.frame_encoder(frames).float(), self.frame_encoder.audible_nodes(frames))

    def temporal_edges(self, mask: Tensor, kind: str | None = None) -> Tensor:
        edges = self.spec.edges
        kind = kind or edges.temporal
        radius = -1 if kind == "none" else edges.radius
        return temporal_edges(mask, radius, kind == "ring", edges.weighted, self.frame_encoder.steps[: mask.shape[1]])

    def connect(self, nodes: Nodes, temporal: str | None = None) -> Graph:
        edges, mask = self.spec.edges, node_mask(nodes.x, None)
        adj = self.temporal_edges(mask, temporal)
        if edges.neighbours:
            adj = torch.maximum(adj, similarity_edges(nodes.x, edges.neighbours, nodes.audible, edges.weighted))
        return Graph(nodes.x, adj, mask)

    def classify(self, graph: Graph, assign_x: Tensor | None = None, steps: Tensor | None = None) -> Output:
        steps = self.frame_encoder.steps[: graph.x.shape[1]] if steps is None else steps  # an excerpt has fewer
        output = super().classify(graph, assign_x, steps)
        if self.moment_head is None:
            return output
        logits = self.moment_head(output.features, [level.pooled.assignment for level in output.levels])
        return output._replace(moments=self.frame_encoder.by_step(logits))

    def score_waveform(self, waveform: Tensor) -> Scores:
        frames = self.frontend(waveform)
        output = self(frames)
        sounds = self.frame_encoder.audible(frames).sum(1, keepdim=True) > 0
        scores = to_scores(window_logits(output, self.spec), self.spec.independent, self.spec.temperature)
        audible = self.frame_encoder.by_step(self.frame_encoder.audible_nodes(frames)[..., None].float())
        moments = None if output.moments is None else output.moments.sigmoid() * audible
        nodes = self.frame_encoder.by_step(output.features[0]) * audible
        return Scores(scores * sounds, output.embedding * sounds, nodes, moments)

    def for_inference(self) -> "AudioClassifier":
        """Faster, but no longer fit to be trained or saved."""
        for encoder in [module for module in self.eval().modules() if isinstance(module, FrameEncoder)]:
            encoder.fold_norms()
        return self.requires_grad_(False)


class Ensemble(AudioClassifier):
    """It is its own first member, so whatever looks into a model's graph sees that member's."""

    def __init__(self, spec: ModelSpec, mel_bank: Tensor | None = None) -> None:
        super().__init__(spec, mel_bank)
        bank = self.frontend.get_buffer("bank")
        self.others = nn.ModuleList(AudioClassifier(spec, bank) for _ in range(spec.model.members - 1))
        for other in self.others:
            del other.frontend  # all hear the same frames

    def forward(self, frames: Tensor | Nodes, edge_frames: Tensor | None = None) -> Output:
        """All hear the same `frames` (B, T, M) or, in training, each its own of (members, B, T, M)."""
        assert isinstance(frames, Tensor)
        networks = [super().forward, *self.others]
        if frames.ndim == 3:
            outputs = [network(frames, edge_frames) for network in networks]
            return outputs[0]._replace(logits=torch.stack([output.logits for output in outputs]).mean(0))
        edges = [None] * len(frames) if edge_frames is None else edge_frames
        members = [network(own, edge) for network, own, edge in zip(networks, frames, edges, strict=True)]
        return members[0]._replace(members=members)


def build(spec: ModelSpec, mel_bank: Tensor | None = None) -> Classifier:
    if spec.graph_shape:
        return GraphClassifier(spec)
    return (Ensemble if spec.model.members > 1 else AudioClassifier)(spec, mel_bank)
