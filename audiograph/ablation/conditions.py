"""The ways to shift a clip, from an exact relabelling of its nodes to plainly wrong edges."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from audiograph.audio.shift import Fill, shift, take_steps
from audiograph.graph.graph import Graph
from audiograph.models.classifier import AudioClassifier, Nodes
from audiograph.models.graph_encoder import position_features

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
    columns = torch.arange(graph.x.shape[2], device=positions.device) % positions.shape[2]
    return View(graph, graph.x + positions[..., columns] * graph.x.std((1, 2), keepdim=True))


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

    order = torch.rand(batch, count, generator=torch.Generator().manual_seed(0)).argsort(1).to(waveform.device)
    permuted = plain.graph._replace(x=take_steps(nodes.x, order), adj=reorder(plain.graph.adj, order))
    yield Trial("permute", 0, plain, View(permuted), order.argsort(1))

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
