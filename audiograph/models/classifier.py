"""The one path from input to scores: audio, frames, nodes, edges, pooling, scores."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from audiograph.graph.block import MaskedBatchNorm
from audiograph.graph.edges import similarity_edges, temporal_edges
from audiograph.graph.graph import Graph, node_mask
from audiograph.models.encoders import encoder_class
from audiograph.models.graph_encoder import GraphEncoder, Level
from audiograph.models.spec import ModelSpec


class Output(NamedTuple):
    logits: Tensor  # (B, C)
    embedding: Tensor
    levels: list[Level]


class Nodes(NamedTuple):
    x: Tensor  # (B, N, F)
    audible: Tensor  # (B, N)


class Scores(NamedTuple):
    """What a model makes of windows. Both parts are zero for digital silence."""

    scores: Tensor  # (B, C)
    embedding: Tensor


def append_null_logit(logits: Tensor) -> Tensor:
    """Append the fixed logit of "none of the classes", which unlabelled noise trains the others against."""
    return nn.functional.pad(logits, (0, 1))


def to_scores(logits: Tensor, multi_label: bool, temperature: float = 1) -> Tensor:
    scaled = logits / temperature
    return scaled.sigmoid() if multi_label else append_null_logit(scaled).softmax(1)[:, :-1]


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
        self.spec = spec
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

    def classify(self, graph: Graph, assign_x: Tensor | None = None, steps: Tensor | None = None) -> Output:
        embedding, levels = self.graph_encoder(*graph, assign_x, steps)
        return Output(self.output(self.head(embedding)).float(), embedding, levels)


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

    def forward(self, frames: Tensor, edge_frames: Tensor | None = None) -> Output:
        nodes = self.nodes(frames)
        graph = self.connect(nodes if edge_frames is None else self.nodes(edge_frames))
        return self.classify(graph._replace(x=nodes.x))

    def nodes(self, frames: Tensor) -> Nodes:
        return Nodes(self.frame_encoder(frames).float(), self.frame_encoder.audible_nodes(frames))

    def temporal_edges(self, mask: Tensor, kind: str | None = None) -> Tensor:
        edges = self.spec.edges
        kind = kind or edges.temporal
        radius = -1 if kind == "none" else edges.radius
        return temporal_edges(mask, radius, kind == "ring", edges.weighted, self.frame_encoder.steps)

    def connect(self, nodes: Nodes, temporal: str | None = None) -> Graph:
        edges, mask = self.spec.edges, node_mask(nodes.x, None)
        adj = self.temporal_edges(mask, temporal)
        if edges.neighbours:
            adj = torch.maximum(adj, similarity_edges(nodes.x, edges.neighbours, nodes.audible, edges.weighted))
        return Graph(nodes.x, adj, mask)

    def classify(self, graph: Graph, assign_x: Tensor | None = None, steps: Tensor | None = None) -> Output:
        return super().classify(graph, assign_x, self.frame_encoder.steps)

    def score_waveform(self, waveform: Tensor) -> Scores:
        frames = self.frontend(waveform)
        output = self(frames)
        sounds = self.frame_encoder.audible(frames).sum(1, keepdim=True) > 0
        scores = to_scores(output.logits, self.spec.multi_label, self.spec.temperature)
        return Scores(scores * sounds, output.embedding * sounds)

    def for_inference(self) -> "AudioClassifier":
        """Faster, but no longer fit to be trained or saved."""
        self.eval().frame_encoder.fold_norms()
        return self.requires_grad_(False)


def build(spec: ModelSpec, mel_bank: Tensor | None = None) -> Classifier:
    return GraphClassifier(spec) if spec.graph_shape else AudioClassifier(spec, mel_bank)
