"""Mel power spectrograms, and their level-free logarithm."""

import math
import warnings
from functools import cache

import torch
from torch import Tensor, nn

from audiograph.config.recipe import AudioSettings

SILENT_POWER = 1e-10  # below the rounding noise of 16-bit audio
DB_PER_UNIT = 20


class MelSpectrogram(nn.Module):
    """Waveform (B, S) to mel power (B, T, M).

    The window wraps around at its ends, so rolling the waveform by whole hops rolls the frames exactly.
    """

    bank: Tensor
    taper: Tensor

    def __init__(self, audio: AudioSettings, bank: Tensor | None = None) -> None:
        super().__init__()
        self.fft, self.hop = audio.fft, audio.hop
        self.register_buffer("bank", mel_bank(audio).clone() if bank is None else bank)
        self.register_buffer("taper", torch.hann_window(audio.fft), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        frames = self.wrap(waveform).unfold(1, self.fft, self.hop)
        spectrum = torch.view_as_real(torch.fft.rfft(frames * self.taper))
        squares = spectrum.square()
        return (squares[..., 0] + squares[..., 1]) @ self.bank

    def wrap(self, waveform: Tensor, extra: int = 0) -> Tensor:
        """With what the first and last frames reach beyond its ends, and `extra` samples more."""
        margin = self.fft - self.hop
        before = waveform[:, waveform.shape[1] - margin // 2 :]
        return torch.cat([before, waveform, waveform[:, : margin - margin // 2 + extra]], dim=1)


@cache
def mel_bank(audio: AudioSettings) -> Tensor:
    """Slaney's filters as (bins, M). librosa is slow to load, so checkpoints keep the result."""
    from librosa.filters import mel

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # empty filters are harmless
        bank = mel(sr=audio.sample_rate, n_fft=audio.fft, n_mels=audio.mels, fmin=audio.low_hz, fmax=audio.top_hz)
    bank[:, :2] = 0  # a recorder's constant offset reaches these two bins and no others
    return torch.from_numpy(bank).T.contiguous()


def log_level(power: Tensor, range_db: float) -> Tensor:
    """Decibels relative to each clip's peak, cut off `range_db` below it and centred on zero."""
    peak = power.amax(dim=(1, 2), keepdim=True).clamp(min=SILENT_POWER)
    relative = (power / peak).clamp(min=10 ** (-range_db / 10))
    return relative.log() * (10 / math.log(10) / DB_PER_UNIT) + range_db / 2 / DB_PER_UNIT


def audible_frames(frame_peaks: Tensor, range_db: float) -> Tensor:
    """Which frames (B, T) rise above the cut-off of `log_level`."""
    floor = frame_peaks.amax(dim=1, keepdim=True) * 10 ** (-range_db / 10)
    return (frame_peaks > floor) & (frame_peaks.amax(dim=1, keepdim=True) > SILENT_POWER)
