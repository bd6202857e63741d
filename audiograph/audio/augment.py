"""Augmentation of cached frames (B, T, M), on their device and without a loop over clips."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from audiograph.audio.shift import TimeShift, shift, take_steps
from audiograph.audio.spectrogram import SILENT_POWER
from audiograph.config.recipe import AugmentSettings

HISS_BELOW_PEAK_DB = (25, 65)
LONGEST_SPLICE = 0.6  # as a share of the clip
MASK_BELOW_PEAK_DB = 40
NOISE_CLIPS = 32


class Augmented(NamedTuple):
    frames: Tensor
    targets: Tensor  # (B, C); a row sums to less than 1 where a clip is partly or wholly unlabelled
    edge_frames: Tensor | None  # what the edges are built from, if not `frames`


class Augmenter:
    """All of a recipe's augmentation. `noise` is mel power of white noise, for frames that are mel power.

    Without `noise`, frames are a pretrained network's features, and only shift, mix and time mask apply.
    """

    def __init__(self, settings: AugmentSettings, noise: Tensor | None, multi_label: bool = False) -> None:
        self.settings, self.noise, self.multi_label = settings, noise, multi_label
        # Offsets are drawn even with no shift, so that paired runs see the same random numbers.
        self.time_shift = TimeShift(
            0 if settings.shift == "none" else settings.max_shift, "zeros" if settings.shift == "zeros" else "circular"
        )

    def __call__(self, frames: Tensor, targets: Tensor) -> Augmented:
        settings = self.settings
        if self.noise is not None:
            frames = crop(frames, settings.crop) if settings.crop else frames
            frames = change_speed(frames, settings.speed) if settings.speed else frames
            frames = pitch_shift_and_equalise(frames, settings.pitch, settings.gain_db)
        frames, offsets = self.time_shift(frames)
        frames, targets = self.combine(frames, targets)
        if self.noise is not None:
            if settings.hiss or settings.hiss_only:
                frames, targets = add_hiss(frames, targets, self.noise, settings.hiss, settings.hiss_only)
            frames = low_pass(frames, settings.low_pass) if settings.low_pass else frames
        if settings.time_mask or settings.mel_mask:
            frames = mask(frames, settings.time_mask, settings.mel_mask, self.noise is not None)
        return Augmented(frames, targets, shift(frames, -offsets) if settings.stale_edges else None)

    def combine(self, frames: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """A clip is spliced with its neighbour in the batch, or mixed with it, but never both."""
        settings, is_power = self.settings, self.noise is not None
        mixed = mix(frames, targets, settings.mix, is_power, self.multi_label) if settings.mix else (frames, targets)
        if not (settings.splice and is_power):
            return mixed
        chosen, spliced = chance(frames, settings.splice), splice(frames, targets, self.multi_label)
        return either(chosen, spliced[0], mixed[0]), torch.where(chosen, spliced[1], mixed[1])


def uniform(like: Tensor, low: float, high: float, columns: int = 1) -> Tensor:
    """Random numbers (B, columns) for the clips of `like`."""
    return torch.rand(len(like), columns, device=like.device) * (high - low) + low


def chance(like: Tensor, share: float, columns: int = 1) -> Tensor:
    """(B, columns), true with chance `share`."""
    return torch.rand(len(like), columns, device=like.device) < share


def either(first_chosen: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Whole clips, by `first_chosen` (B, 1). On a CPU this is faster than `where`, and as exact."""
    return second.lerp(first, first_chosen[..., None].to(first.dtype))


def pick(bank: Tensor, count: int) -> Tensor:
    return bank.index_select(0, torch.randint(len(bank), (count,), device=bank.device))


def decibels(level: Tensor) -> Tensor:
    """As a ratio of powers."""
    return (level * (math.log(10) / 10)).exp()


def steps_of(like: Tensor, dim: int) -> Tensor:
    return torch.arange(like.shape[dim], device=like.device)


def loud_frame(loudness: Tensor) -> Tensor:
    """(B, 1), drawn in proportion to `loudness` (B, T)."""
    return (loudness / -uniform(loudness, 1e-6, 1, loudness.shape[1]).log()).argmax(1, keepdim=True)


def excerpt(power: Tensor, length: int) -> Tensor:
    """`length` frames around a loud one, so that none is all silence. The window wraps around."""
    first = loud_frame(power.sum(2).sqrt()) - (uniform(power, 0.1, 0.9) * length).long()
    return take_steps(power, (first + torch.arange(length, device=power.device)) % power.shape[1])


def crop(power: Tensor, share: float) -> Tensor:
    """Keep 5% to 100% of the window around a loud frame, as if the recording were that short."""
    length = power.shape[1]
    centre = loud_frame(power.sum(2))
    span = length * 20 ** uniform(power, -1, 0)
    first = centre - span * uniform(power, 0, 0.8)
    inside = (steps_of(power, 1) >= first) & (steps_of(power, 1) <= first + span)
    return power * (inside | (uniform(power, 0, 1) >= share))[..., None]


def change_speed(power: Tensor, amount: float) -> Tensor:
    """Stretch time about the loudest frame, which therefore stays in the window."""
    anchor = power.sum(2).argmax(1, keepdim=True)
    origin = anchor + (steps_of(power, 1) - anchor) * uniform(power, -amount, amount).exp()
    return take_steps(power, origin.round().long() % power.shape[1])


def pitch_shift_and_equalise(power: Tensor, pitch: float, gain_db: float) -> Tensor:
    """Shift along frequency and apply a smooth random gain per band, as one matrix product."""
    if not pitch and not gain_db:
        return power
    bands = steps_of(power, 2)
    origin = (bands + uniform(power, -pitch, pitch)).clamp(0, len(bands) - 1)
    blend = (1 - (bands[:, None] - origin[:, None]).abs()).clamp(min=0)  # (B, M, M)
    return power @ (blend * equaliser(power, gain_db)[:, None])


def equaliser(power: Tensor, gain_db: float) -> Tensor:
    knots = uniform(power, -gain_db, gain_db, 5)[:, None]
    return 10 ** (interpolate(knots, power.shape[2], mode="linear", align_corners=True)[:, 0] / 10)


def loudness(power: Tensor) -> Tensor:
    return power.mean(2).amax(1, keepdim=True).clamp(min=SILENT_POWER)  # (B, 1)


def mix(
    frames: Tensor, targets: Tensor, share: float, is_power: bool = True, multi_label: bool = False
) -> tuple[Tensor, Tensor]:
    """Mix each clip with its neighbour in the batch. Power is first matched in loudness."""
    ratio = torch.where(chance(frames, share), uniform(frames, 0, 1), 1)
    own, other = ratio, 1 - ratio
    if is_power:
        level = loudness(frames)
        own, other = own.square() / level, other.square() / level.roll(1, 0)
    mixed = torch.addcmul(frames * own[..., None], frames.roll(1, 0), other[..., None])
    return mixed, shared_targets(targets, ratio, multi_label)


def splice(power: Tensor, targets: Tensor, multi_label: bool = False) -> tuple[Tensor, Tensor]:
    """Replace a stretch of each clip by its neighbour's, matched in loudness. Each part counts by its amplitude."""
    power = power / loudness(power)[..., None]
    kept = outside_span(power, power.shape[1], LONGEST_SPLICE)[..., None].to(power.dtype)
    parts = power * kept, power.roll(1, 0) * (1 - kept)
    own, other = (part.sum(2).sqrt().sum(1, keepdim=True) for part in parts)
    return parts[0] + parts[1], shared_targets(targets, own / (own + other + 1e-9), multi_label)


def shared_targets(targets: Tensor, own_share: Tensor, multi_label: bool) -> Tensor:
    shared = own_share * targets + (1 - own_share) * targets.roll(1, 0)
    return (2 * shared).clamp(max=1) if multi_label else shared


def add_hiss(power: Tensor, targets: Tensor, noise: Tensor, share: float, only_share: float) -> tuple[Tensor, Tensor]:
    """Lay noise from white to pink under some clips, and replace others by unlabelled noise."""
    batch, length, bands = power.shape
    position = steps_of(power, 2) / bands
    slope = uniform(power, -0.4, 1.3).clamp(min=0)  # steeper noise is wind or an engine, not hiss
    knee = 10 ** uniform(power, -2, 0)
    colour = (position + knee) ** -slope * (-slope * position).exp() * equaliser(power, 1)
    colour = colour / colour.mean(1, keepdim=True)
    alone = chance(power, only_share)
    level = loudness(power) * 10 ** (-uniform(power, *HISS_BELOW_PEAK_DB) / 10)
    level = torch.where(alone, 1, level * chance(power, share))
    floor = pick(noise[:, :length], batch)
    return torch.addcmul(power * ~alone[..., None], floor, (level * colour)[:, None]), targets * ~alone


def outside_span(like: Tensor, length: int, max_share: float) -> Tensor:
    """(B, length), false over one random stretch."""
    width = uniform(like, 0, max_share * length)
    first = uniform(like, 0, 1) * (length - width)
    steps = torch.arange(length, device=like.device)
    return (steps < first) | (steps >= first + width)


def mask(frames: Tensor, time_share: float, band_share: float, is_power: bool = True) -> Tensor:
    """Blank a stretch of time and one of bands. Power gets a middling level: silence would be an event in itself."""
    kept = outside_span(frames, frames.shape[1], time_share)[..., None]
    if not is_power:
        return frames * kept
    kept = kept.to(frames.dtype) * outside_span(frames, frames.shape[2], band_share)[:, None].to(frames.dtype)
    return torch.addcmul(frames * kept, 1 - kept, frames.amax((1, 2), keepdim=True) * 10 ** (-MASK_BELOW_PEAK_DB / 10))


def low_pass(power: Tensor, share: float) -> Tensor:
    """As if recorded at a lower sample rate."""
    cutoff = torch.where(chance(power, share), uniform(power, 0.7, 1), 1) * power.shape[2]
    return power * (steps_of(power, 2) < cutoff)[:, None]
