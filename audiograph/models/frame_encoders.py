"""Frame encoders: frames (B, T, M) to time-ordered node features (B, N, F)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import log_level
from audiograph.config.recipe import AudioSettings, EncoderSettings


class FrameEncoder(nn.Module):
    stride: int  # frames per node
    nodes: int  # per window
    out_features: int

    def frame_peaks(self, frames: Tensor) -> Tensor:
        """Power (B, T) by which silence is recognised."""
        return frames.amax(2)


def stack_frames(frames: Tensor, stack: int) -> Tensor:
    nodes = frames.shape[1] // stack
    return frames[:, : nodes * stack].reshape(frames.shape[0], nodes, stack * frames.shape[2])


class IdentityEncoder(FrameEncoder):
    """Each stack of log-mel frames is a node: the literal method."""

    def __init__(self, audio: AudioSettings, stack: int) -> None:
        super().__init__()
        self.range_db = audio.range_db
        self.stride, self.nodes, self.out_features = stack, audio.frames // stack, audio.mels * stack

    def forward(self, frames: Tensor) -> Tensor:
        return stack_frames(log_level(frames, self.range_db), self.stride)


class Projection(nn.Module):
    """To the graph's width, standardised so that cosines between nodes spread out."""

    def __init__(self, in_features: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.linear(x).flatten(0, 1).float()).unflatten(0, x.shape[:2])


class ConvLayer(nn.Module):
    """Convolution, batch norm and ReLU, with a shortcut where the shape allows one."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int], circular: bool) -> None:
        super().__init__()
        # The first layer has one input channel, so a wide kernel costs it little.
        reach = tuple(step if inputs == 1 else max(1, step // 2) for step in stride)
        self.wrap = reach[0] if circular else 0
        kernel, padding = (2 * reach[0] + 1, 2 * reach[1] + 1), (reach[0] - self.wrap, reach[1])
        self.convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm: Callable[[Tensor], Tensor] = nn.BatchNorm2d(outputs)
        self.shortcut = inputs == outputs and stride == (1, 1)

    def forward(self, x: Tensor) -> Tensor:
        wrapped = torch.cat([x[:, :, -self.wrap :], x, x[:, :, : self.wrap]], dim=2) if self.wrap else x
        y = self.norm(self.convolution(wrapped))
        return (y.add_(x) if self.shortcut else y).relu_()

    def fold_norm(self) -> None:
        """For inference only: merge the norm into the convolution."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.convolution = nn.utils.fuse_conv_bn_eval(self.convolution, self.norm)
        self.convolution.weight.data = self.convolution.weight.to(memory_format=torch.channels_last)
        self.norm = nn.Identity()


class ConvEncoder(FrameEncoder):
    """A small 2-D network over nearby log-mel frames. Frequency is flattened, not averaged, so pitch survives."""

    def __init__(self, audio: AudioSettings, settings: EncoderSettings, width: int) -> None:
        super().__init__()
        self.range_db = audio.range_db
        self.stride, self.out_features = math.prod(settings.time_strides), width
        self.nodes = math.ceil(audio.frames / self.stride)
        shapes = zip(
            (1, *settings.channels), settings.channels, settings.time_strides, settings.mel_strides, strict=False
        )
        self.network = nn.Sequential(
            *(ConvLayer(inputs, outputs, (time, mel), settings.circular) for inputs, outputs, time, mel in shapes)
        )
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.to(memory_format=torch.channels_last)
        bands = math.ceil(audio.mels / math.prod(settings.mel_strides))
        self.projection = Projection(settings.channels[-1] * bands, width)

    def forward(self, frames: Tensor) -> Tensor:
        image = log_level(frames, self.range_db)[..., None].permute(0, 3, 1, 2)  # channels last
        return self.projection(self.network(image).permute(0, 2, 3, 1).flatten(2))
