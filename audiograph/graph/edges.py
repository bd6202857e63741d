"""Edges between nodes that are near in time, or alike."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from audiograph.graph.graph import full_precision, node_mask, off_diagonal

TIE = 1e-6  # cosines this close count as equal
FADE = 2e-3  # a weighted edge fades out over this much cosine


def temporal_edges(
    mask: Tensor, radius: int = 1, ring: bool = False, weighted: bool = False, steps: Tensor | None = None
) -> Tensor:
    """(B, N, N): join nodes up to `radius` time steps apart, with weight 1 or 1/steps.

    `steps` (N,) is each node's time step, by default its index. Real nodes come first in `mask`.
    """
    steps = torch.arange(mask.shape[1], device=mask.device) if steps is None else steps
    distance = (steps[:, None] - steps).abs()[None]
    if ring:
        distance = torch.minimum(distance, ((steps + 1) * mask).amax(1)[:, None, None] - distance)
    joined = off_diagonal(mask) & (distance <= radius) & mask[:, :, None] & mask[:, None, :]
    return joined.float() / distance.clamp(min=1) if weighted else joined.float()


def similarity_edges(x: Tensor, neighbours: int, eligible: Tensor | None = None, weighted: bool = False) -> Tensor:
    """Join each eligible node to its nearest `neighbours` by cosine, symmetrically.

    Every node tied with the last neighbour is joined too, so node order never decides. Weighted edges
    carry (1 + cosine) / 2 and fade out just past the last neighbour, so that rounding cannot flip one.
    """
    eligible = node_mask(x, eligible)
    allowed = eligible[:, :, None] & eligible[:, None, :] & off_diagonal(x)
    with full_precision(x):
        unit = normalize(x.detach().float(), dim=2)
        cosine = (unit @ unit.mT).masked_fill(~allowed, -2)
    last = cosine.topk(min(neighbours, x.shape[1]), dim=2).values[:, :, -1:]
    margin = cosine - torch.minimum(last, last.mT)
    if weighted:
        return (1 + margin / FADE).clamp(0, 1) * (1 + cosine).clamp(0, 2) / 2
    return ((margin >= -TIE) & allowed).float()
