"""The one path from input to scores: audio, frames, nodes, edges, pooling, scores."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import MelSpectrogram, audible_frames
from audiograph.config.blueprint import Blueprint
from audiograph.config.recipe import MAX_NODES, Recipe
from audiograph.graph.edges import similarity_edges, temporal_edges
from audiograph.graph.graph import Graph, node_mask
from audiograph.graph.norm import MaskedBatchNorm
from audiograph.models.frame_encoders import ConvEncoder, ConvLayer, FrameEncoder, IdentityEncoder
from audiograph.models.graph_encoder import GraphEncoder, Level
from audiograph.models.pretrained import Backbone, PretrainedEncoder, PretrainedFrontend
from audiograph.runtime.errors import InputError


class Output(NamedTuple):
    logits: Tensor  # (B, C)
    embedding: Tensor
    levels: list[Level]


class Nodes(NamedTuple):
    x: Tensor  # (B, N, F)
    audible: Tensor  # (B, N)


class Heard(NamedTuple):
    """What a model makes of windows. Both parts are zero for digital silence."""

    scores: Tensor  # (B, C)
    embedding: Tensor


def with_nothing(logits: Tensor) -> Tensor:
    """Append the fixed logit of "none of the classes", which unlabelled noise trains the others against."""
    return nn.functional.pad(logits, (0, 1))


def to_scores(logits: Tensor, multi_label: bool, temperature: float = 1) -> Tensor:
    scaled = logits / temperature
    return scaled.sigmoid() if multi_label else with_nothing(scaled).softmax(1)[:, :-1]


class Classifier(nn.Module):
    """A graph encoder and its prediction MLP."""

    def __init__(self, blueprint: Blueprint, features: int, nodes: int) -> None:
        super().__init__()
        self.blueprint = blueprint
        settings = blueprint.recipe.model
        self.graph_encoder = GraphEncoder(settings, features, nodes)
        width = self.graph_encoder.out_features
        self.head = nn.Sequential(nn.Identity() if settings.norm == "none" else nn.BatchNorm1d(width))
        for hidden in settings.head:
            self.head.extend([nn.Dropout(settings.head_dropout), nn.Linear(width, hidden), nn.ReLU()])
            width = hidden
        self.head.append(nn.Dropout(settings.head_dropout))
        self.output = nn.Linear(width, len(blueprint.classes))

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def classify(self, graph: Graph, assign_x: Tensor | None = None) -> Output:
        embedding, levels = self.graph_encoder(*graph, assign_x)
        return Output(self.output(self.head(embedding)).float(), embedding, levels)


class GraphClassifier(Classifier):
    """For data that already is graphs."""

    def __init__(self, blueprint: Blueprint) -> None:
        assert blueprint.graph_shape is not None
        nodes, features = blueprint.graph_shape
        super().__init__(blueprint, features, nodes)
        self.standardise = MaskedBatchNorm(features)

    def forward(self, x: Tensor, adj: Tensor, mask: Tensor) -> Output:
        edges = self.blueprint.recipe.edges
        if edges.temporal == "none" and edges.neighbours == 0:
            adj = torch.zeros_like(adj)
        return self.classify(Graph(self.standardise(x, mask), adj, mask))


class AudioClassifier(Classifier):
    def __init__(self, blueprint: Blueprint, mel_bank: Tensor | None = None) -> None:
        frontend, frame_encoder = audio_stages(blueprint.recipe, blueprint.backbone, mel_bank)
        super().__init__(blueprint, frame_encoder.out_features, frame_encoder.nodes)
        self.frontend, self.frame_encoder = frontend, frame_encoder

    def forward(self, frames: Tensor, edge_frames: Tensor | None = None) -> Output:
        nodes = self.nodes(frames)
        graph = self.connect(nodes if edge_frames is None else self.nodes(edge_frames))
        return self.classify(graph._replace(x=nodes.x))

    def nodes(self, frames: Tensor) -> Nodes:
        x = self.frame_encoder(frames).float()
        stride, count = self.frame_encoder.stride, x.shape[1]
        audible = self.audible(frames).float()
        audible = nn.functional.pad(audible, (0, stride))[:, : count * stride]
        return Nodes(x, audible.unflatten(1, (count, stride)).sum(2) > 0)

    def audible(self, frames: Tensor) -> Tensor:
        return audible_frames(self.frame_encoder.frame_peaks(frames), self.blueprint.recipe.audio.range_db)

    def connect(self, nodes: Nodes, temporal: str | None = None) -> Graph:
        edges, mask = self.blueprint.recipe.edges, node_mask(nodes.x, None)
        temporal = temporal or edges.temporal
        adj = temporal_edges(mask, 0 if temporal == "none" else edges.radius, temporal == "ring", edges.weighted)
        if edges.neighbours:
            adj = torch.maximum(adj, similarity_edges(nodes.x, edges.neighbours, nodes.audible, edges.weighted))
        return Graph(nodes.x, adj, mask)

    def hear(self, waveform: Tensor) -> Heard:
        frames = self.frontend(waveform)
        output = self(frames)
        sounds = self.audible(frames).sum(1, keepdim=True) > 0
        scores = to_scores(output.logits, self.blueprint.multi_label, self.blueprint.temperature)
        return Heard(scores * sounds, output.embedding * sounds)

    def for_inference(self) -> "AudioClassifier":
        """Faster, but no longer fit to be trained or saved."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, ConvLayer):
                layer.fold_norm()
        return self.requires_grad_(False)


def audio_stages(
    recipe: Recipe, backbone: dict[str, Any] | None, mel_bank: Tensor | None
) -> tuple[nn.Module, FrameEncoder]:
    """The fixed stage whose output is cached, and the frame encoder that reads it."""
    audio, settings, width = recipe.audio, recipe.encoder, recipe.model.width
    frontend: nn.Module
    encoder: FrameEncoder
    if backbone is not None:
        network = Backbone(backbone, audio.window)
        frontend = PretrainedFrontend(backbone, network, settings.frozen)
        encoder = PretrainedEncoder(network, settings.frozen, settings.stack, width)
    else:
        frontend = MelSpectrogram(audio, mel_bank)
        is_conv = settings.kind == "conv"
        encoder = ConvEncoder(audio, settings, width) if is_conv else IdentityEncoder(audio, settings.stack)
    if not 1 <= encoder.nodes <= MAX_NODES:
        raise InputError(
            f"audio.window, audio.hop and the encoder's stride give {encoder.nodes} nodes; "
            f"the range is 1 to {MAX_NODES}"
        )
    return frontend, encoder


def build(blueprint: Blueprint, mel_bank: Tensor | None = None) -> Classifier:
    return GraphClassifier(blueprint) if blueprint.graph_shape else AudioClassifier(blueprint, mel_bank)
