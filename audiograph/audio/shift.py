"""Time shifts of waveforms (B, S) and of frames or nodes (B, T, ...)."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

Fill = Literal["circular", "zeros"]


class Shifted(NamedTuple):
    signal: Tensor
    offsets: Tensor  # (B,) steps by which each clip was delayed


def take_steps(signal: Tensor, steps: Tensor) -> Tensor:
    """`signal[b, steps[b, t]]`, copying whole rows, which is much faster than `gather`."""
    batch, length = signal.shape[:2]
    rows = steps + torch.arange(batch, device=signal.device)[:, None] * length
    return signal.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, steps.shape)


def shift(signal: Tensor, offsets: Tensor, fill: Fill = "circular") -> Tensor:
    """Delay each clip by its offset, along dimension 1. A negative offset advances it."""
    length = signal.shape[1]
    origin = torch.arange(length, device=signal.device) - offsets[:, None]
    shifted = take_steps(signal, origin % length)
    if fill == "circular":
        return shifted
    outside = (origin < 0) | (origin >= length)
    return shifted.masked_fill(outside.view(outside.shape + (1,) * (signal.ndim - 2)), 0)


class TimeShift(nn.Module):
    """Shift each clip by a random share of its length, up to `max_share` either way."""

    def __init__(self, max_share: float = 0.5, fill: Fill = "circular") -> None:
        super().__init__()
        self.max_share, self.fill = max_share, fill

    def forward(self, signal: Tensor) -> Shifted:
        reach = round(self.max_share * signal.shape[1])
        offsets = (torch.rand(len(signal), device=signal.device) * (2 * reach + 1)).long() - reach
        return Shifted(shift(signal, offsets, self.fill), offsets)
