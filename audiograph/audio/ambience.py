"""Synthetic sound that is no event: what lies under a scene, and what equipment makes of itself."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from audiograph.audio.augment import chance, decibels, equaliser, pick, steps_of, uniform

ARTEFACTS = 96
MAINS_HZ = (50, 60, 100, 120)


def ambience(like: Tensor, noise: Tensor, smoothness: Tensor) -> Tensor:
    """Mel power (B, T, M) from hiss to rumble that swells and fades, the less so as `smoothness` (B, 1) nears 1."""
    batch, frames, bands = like.shape
    height = steps_of(like, 2) / bands
    colour = decibels(-uniform(like, -5, 45).clamp(min=0) * height.pow(uniform(like, 0.3, 1))) * equaliser(like, 4)
    roughness = uniform(like, 0, 1) * (1 - smoothness)
    along_time, along_bands = [], []  # bilinear interpolation of every grid, summed in one product
    for grid, depth_db in (((4, 3), 5), ((20, 8), 5), ((60, 24), 4)):
        knots = torch.randn(batch, *grid, device=like.device) * (depth_db * roughness)[..., None]
        along_bands.append(interpolate(knots, bands, mode="linear"))
        along_time.append(interpolate(torch.eye(grid[0], device=like.device)[None], frames, mode="linear")[0])
    swell = torch.cat(along_time).T @ torch.cat(along_bands, dim=1)
    whine = 1 + 30 * chance(like, 0.03, bands) * uniform(like, 0, 1, bands) * chance(like, 0.3)
    return pick(noise, batch) * decibels(swell) * (colour * whine)[:, None]


def artefact_waveforms(samples: int, sample_rate: int) -> Tensor:
    """(ARTEFACTS, S): mains hum over a little hiss, and stray last bits in digital silence."""
    generator = torch.Generator().manual_seed(0)

    def rand(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator)

    hums, harmonics = 2 * ARTEFACTS // 3, torch.arange(1, 25)
    phase = 2 * math.pi * harmonics[:, None] * torch.arange(samples, dtype=torch.float64) / sample_rate
    strengths = harmonics ** -(3 * rand(hums, 1)) * rand(hums, 24) * (harmonics <= 1 + 24 * rand(hums, 1) ** 2)
    strengths *= (harmonics % 2 == 1) | (rand(hums, 1) < 0.6)
    parts = zip(strengths.chunk(len(MAINS_HZ)), MAINS_HZ, strict=True)
    hum = torch.cat([part @ (phase * hertz + 6 * rand(24, 1)).sin().float() for part, hertz in parts])
    hiss = torch.randn(hum.shape, generator=generator) * 10 ** (-1 - 4 * rand(hums, 1))
    density = 10 ** (-0.5 - 4 * rand(ARTEFACTS - hums, 1))
    bits = (rand(ARTEFACTS - hums, samples) < density) * (rand(ARTEFACTS - hums, samples) - 0.5).sign()
    return torch.cat([hum / hum.std(1, keepdim=True) + hiss, bits])
