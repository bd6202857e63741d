"""The mel spectrogram as three matrix products, for export: onnxruntime's own DFT is ten times slower."""

import math

import torch
from torch import Tensor, nn

from audiograph.audio.spectrogram import MelSpectrogram


class FactoredSpectrogram(nn.Module):
    """One Cooley-Tukey step: sample n = n1·N2 + n2, and bin k = k1 + N1·k2.

    Real input makes the bins with k1 > N1/2 mirror images, so they are left out.
    """

    first: Tensor
    second: Tensor
    bank: Tensor

    def __init__(self, plain: MelSpectrogram) -> None:
        super().__init__()
        self.plain, size = plain, plain.fft
        inner = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
        outer = size // inner
        n1, n2, k1 = torch.arange(outer), torch.arange(inner), torch.arange(outer // 2 + 1)
        bins = k1[:, None] + outer * n2  # (K1, N2), by k1 and k2

        angle = -2 * math.pi * (k1[:, None] * n1).double() / outer
        self.register_buffer("first", torch.stack([angle.cos(), angle.sin()], dim=1).flatten(0, 1).float())
        angle = -2 * math.pi * (bins[..., None] * n2).double() / size
        rows = torch.cat([angle.cos(), -angle.sin()], dim=2), torch.cat([angle.sin(), angle.cos()], dim=2)
        self.register_buffer("second", torch.cat(rows, dim=1).float())  # (K1, 2·N2, 2·N2)
        folded = torch.minimum(bins, size - bins)
        weights = plain.bank[folded] / folded.flatten().bincount()[folded][..., None]  # some bins appear twice
        self.register_buffer("bank", weights.flatten(0, 1))

    def forward(self, waveform: Tensor) -> Tensor:
        fft, hop, batch = self.plain.fft, self.plain.hop, waveform.shape[0]
        count, spans = waveform.shape[1] // hop, math.ceil(fft / hop)
        length = (count + spans - 1) * hop
        spare = waveform.shape[1] + fft - hop - length
        wrapped = self.plain.wrap(waveform, max(0, -spare))
        hops = (wrapped[:, :length] if spare > 0 else wrapped).unflatten(1, (-1, hop)).mT
        frames = torch.cat([hops[:, : min(hop, fft - span * hop), span : span + count] for span in range(spans)], dim=1)
        tapered = (frames * self.plain.taper[:, None]).reshape(batch, self.first.shape[1], -1)
        spectrum = self.second @ (self.first @ tapered).reshape(batch, *self.second.shape[:2], count)
        power = (spectrum * spectrum).reshape(-1, 2, spectrum.shape[2] // 2 * count).sum(1)
        return power.reshape(batch, -1, count).mT @ self.bank
