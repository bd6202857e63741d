"""Rooms and microphones, applied to mel power (B, T, M)."""

import math

import torch
from torch import Tensor

from audiograph.audio.augment import chance, decibels, either, pick, steps_of, uniform

DIRECT_FRAMES = 2  # what arrives within them counts as direct sound
SHORTEST_SECONDS, LONGEST_SECONDS = 0.15, 4  # of a synthetic tail's fall by 60 dB
DIRECT_TO_REVERBERANT_DB = (-15, 10)
RIPPLE_DB = 4
MEASURED_SHARE = 0.6


def reverberate(power: Tensor, share: float, frame_seconds: float, noise: Tensor, measured: Tensor | None) -> Tensor:
    """Convolve each band's power along time with a room's tail. Like a time shift, the tail wraps around.

    `measured` (rooms, T, M) is the mel power of impulse responses, and `noise` that of white noise.
    """
    seconds = (steps_of(power, 1) * frame_seconds)[None, :, None]
    height = steps_of(power, 2) / power.shape[2]
    length = uniform(power, math.log(SHORTEST_SECONDS), math.log(LONGEST_SECONDS)).exp()
    decay = 60 / length * (uniform(power, -0.3, 1.5) * (height - 0.4)).exp()  # dB per second; high bands die sooner
    decay = decay * (torch.randn_like(decay) * uniform(power, 0, 0.4)).exp()  # and some bands ring
    fall_db = (seconds * -decay[:, None]).clamp(min=-120)
    tail = decibels(fall_db)
    if measured is not None:  # most are halls, so more than half are damped down towards rooms
        damped = pick(measured, len(power)) * decibels(fall_db * uniform(power, -0.5, 0.7).clamp(min=0)[..., None])
        tail = either(chance(power, MEASURED_SHARE), damped, tail)
    tail[:, :DIRECT_FRAMES] = 0
    in_room = chance(power, share)
    level = in_room * decibels(-uniform(power, *DIRECT_TO_REVERBERANT_DB)) / tail.sum(1).mean(1, keepdim=True)
    spectra = torch.fft.rfft(power, dim=1) * torch.fft.rfft(tail, dim=1)
    echo = torch.fft.irfft(spectra, power.shape[1], dim=1).clamp(min=0)
    # Powers add only on average: echoes interfere like noise, and a room favours some bands, narrow ones most.
    ripple = decibels(torch.randn_like(power[:, 0]) * RIPPLE_DB * (1.2 - height) * in_room * uniform(power, 0.3, 1))
    return torch.addcmul(power, echo * pick(noise, len(power)), level[..., None]) * ripple[:, None]


def through_microphone(power: Tensor, share: float) -> Tensor:
    """Each with chance `share`: lost bass, treble lost to distance, compression, and a codec's holes."""
    height = steps_of(power, 2) / power.shape[2]
    bass = (uniform(power, 0, 0.15) - height).clamp(min=0) * uniform(power, 50, 300) * chance(power, share)
    treble = (height - uniform(power, 0.3, 0.9)).clamp(min=0) * uniform(power, 0, 45) * chance(power, share)
    power = power * decibels(-bass - treble)[:, None]
    loudest_band = power.amax(2)
    relative = (loudest_band / loudest_band.amax(1, keepdim=True).clamp(min=1e-20)).clamp(min=1e-4)
    compression = relative.pow(-uniform(power, 0, 0.3) * chance(power, share / 2))
    masked = loudest_band * decibels(-uniform(power, 35, 60)) * chance(power, share / 2)
    return torch.where(power < masked[..., None], power / 30, power) * compression[..., None]
