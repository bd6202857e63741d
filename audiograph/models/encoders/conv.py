"""A small 2-D network over nearby log-mel frames. Frequency is flattened, not averaged, so pitch survives."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import log_level
from audiograph.models.encoders.base import FrameEncoder, Projection
from audiograph.models.spec import ModelSpec
from audiograph.models.winograd import winograd_convolution, winograd_pays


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
        y = self.norm(self.convolve(x))
        return (y.add_(x) if self.shortcut else y).relu_()

    def convolve(self, x: Tensor) -> Tensor:
        if self.wrap:
            return self.convolution(torch.cat([x[:, :, -self.wrap :], x, x[:, :, : self.wrap]], dim=2))
        if self.training and winograd_pays(self.convolution, x):
            return winograd_convolution(x, self.convolution.weight, self.convolution.stride[1])
        return self.convolution(x)

    def fold_norm(self) -> None:
        """For inference only: merge the norm into the convolution."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.convolution = nn.utils.fuse_conv_bn_eval(self.convolution, self.norm)
        self.convolution.weight.data = self.convolution.weight.to(memory_format=torch.channels_last)
        self.norm = nn.Identity()


class ConvEncoder(FrameEncoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        audio, settings, stride = spec.audio, spec.encoder, math.prod(spec.encoder.time_strides)
        self.out_features = spec.model.width
        self.place_nodes(math.ceil(audio.frames / stride), stride, stride * audio.hop / audio.sample_rate)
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
        self.projection = Projection(settings.channels[-1] * bands, self.out_features)

    def fold_norms(self) -> None:
        for layer in self.network.children():
            assert isinstance(layer, ConvLayer)
            layer.fold_norm()

    def forward(self, frames: Tensor) -> Tensor:
        image = log_level(frames, self.spec.audio.range_db)[..., None].permute(0, 3, 1, 2)  # channels last
        return self.projection(self.network(image).permute(0, 2, 3, 1).flatten(2))
