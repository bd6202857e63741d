"""The interface of frame encoders: frames (B, T, M) to node features (B, N, F)."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import MelSpectrogram, audible_frames
from audiograph.config.recipe import MAX_NODES
from audiograph.models.spec import ModelSpec
from audiograph.runtime.errors import InputError


class FrameEncoder(nn.Module):
    """A subclass sets `out_features`, calls `place_nodes` and defines `forward`. The defaults read mel power."""

    reads_mel_power: ClassVar[bool] = True  # so its frames can be augmented as sound, and its front end exported
    comes_trained: ClassVar[bool] = False  # by Adam, with which it also fine-tunes best
    out_features: int
    network: nn.Module  # the layers to which `train.encoder_lr` applies
    steps: Tensor  # (N,) the time step of each node

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec, self.network = spec, nn.Identity()

    def place_nodes(self, steps: int, stride: int, seconds: float, bands_hz: Tensor | None = None) -> None:
        """Declare `steps` time steps of `stride` frames and `seconds` each, with a node for each band (bands, 2)."""
        audio = self.spec.audio
        bands_hz = torch.tensor([[audio.low_hz, audio.top_hz]]) if bands_hz is None else bands_hz
        self.step_count, self.stride, self.step_seconds, self.nodes = steps, stride, seconds, steps * len(bands_hz)
        if not 1 <= self.nodes <= MAX_NODES:
            raise InputError(
                f"audio.window, audio.hop and the encoder's stride give {self.nodes} nodes; "
                f"the range is 1 to {MAX_NODES}"
            )
        self.register_buffer("steps", torch.arange(steps).repeat_interleave(len(bands_hz)), persistent=False)
        self.register_buffer("bands_hz", bands_hz.repeat(steps, 1), persistent=False)

    @classmethod
    def cache_key(cls, spec: ModelSpec) -> Any:
        """Everything on which the front end's output depends."""
        return spec.audio.model_dump(exclude={"range_db"})

    def make_frontend(self, mel_bank: Tensor | None) -> nn.Module:
        """The fixed stage from waveforms (B, S) to frames, whose output training caches."""
        return MelSpectrogram(self.spec.audio, mel_bank)

    def fetch_weights(self, frontend: nn.Module) -> None:
        """Load the weights that it comes with, if any."""

    def fold_norms(self) -> None:
        """Trade trainability for speed."""

    def audible(self, frames: Tensor) -> Tensor:
        """Which frames (B, T) hold sound, as against silence or padding."""
        return audible_frames(frames.amax(2), self.spec.audio.range_db)

    def audible_nodes(self, frames: Tensor) -> Tensor:
        count = min(self.step_count, math.ceil(frames.shape[1] / self.stride))  # an excerpt has fewer
        audible = nn.functional.pad(self.audible(frames).float(), (0, self.stride))[:, : count * self.stride]
        audible = audible.unflatten(1, (count, self.stride)).sum(2) > 0
        return audible[:, self.steps] if count == self.step_count else audible

    def by_step(self, values: Tensor) -> Tensor:
        """(B, steps, F): the largest of the `values` (B, N, F) of each time step's nodes."""
        return values if self.nodes == self.step_count else values.unflatten(1, (self.step_count, -1)).amax(2)

    def network_parameters(self) -> Iterator[nn.Parameter]:
        return self.network.parameters()


class Projection(nn.Module):
    """To the graph's width, standardised so that cosines between nodes spread out."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.linear(x).flatten(0, 1).float()).unflatten(0, x.shape[:2])


def stack_frames(frames: Tensor, stack: int) -> Tensor:
    nodes = frames.shape[1] // stack
    return frames[:, : nodes * stack].reshape(frames.shape[0], nodes, stack * frames.shape[2])
