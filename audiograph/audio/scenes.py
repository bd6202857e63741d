"""Scenes mixed from labelled clips, so that their times are known. All in mel power, on the clips' device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, max_pool1d, pad

from audiograph.audio.ambience import ambience
from audiograph.audio.augment import (
    chance,
    change_speed,
    decibels,
    either,
    loud_frame,
    low_pass,
    mask,
    pick,
    pitch_shift_and_equalise,
    steps_of,
    uniform,
)
from audiograph.audio.rooms import reverberate, through_microphone
from audiograph.audio.shift import TimeShift, shift
from audiograph.config.recipe import AugmentSettings, SceneSettings

ACTIVE_WITHIN_DB = 25  # of a sound's loudest step
ABOVE_FLOOR, CONTRAST = 4, 40  # ratios of power
LONGEST_PAUSE_SECONDS = 0.4
SHORTEST_CROP_SECONDS = 0.4
FADE_FRAMES = 3
FLOOR_BELOW_DB = (30, 70)
TIMED_BELOW_DB = (-10, 5)  # an annotated window has events of its own, so it is as loud as what is laid on it
TIMED_ALONE = 0.6
ARTEFACT_SHARE = 0.15
TINY = 1e-20


class Acoustics(NamedTuple):
    """What scenes need of the model's front end."""

    stride: int  # frames per step
    steps: int
    step_seconds: float
    band_widths: Tensor  # (M,) which turn mel power into the waveform's power
    noise: Tensor  # (clips, T, M) white noise, of mean 1 in each band
    artefacts: Tensor  # (clips, T, M)
    rooms: Tensor | None  # (rooms, T, M) impulse responses


class Backgrounds(NamedTuple):
    frames: Tensor  # (B, T, M)
    marks: Tensor  # (B, steps, C): 1 where a class sounds, 0 where it does not, -1 where that is unknown
    timed: Tensor  # (B, 1) whether the marks come from an annotation


class Scenes(NamedTuple):
    frames: Tensor  # (B, T, M)
    shares: Tensor  # (B, C) each class's share of the labelled sound
    marks: Tensor  # (B, steps, C), as in Backgrounds


class SceneMixer(NamedTuple):
    settings: SceneSettings
    augment: AugmentSettings
    acoustics: Acoustics

    def __call__(self, clips: Tensor, labels: Tensor, backgrounds: Backgrounds | None) -> Scenes:
        """Each of the `clips` (B, T, M) leads one scene and may join others. A row of `labels` (B, C) may be zero."""
        settings, augment, acoustics = self
        clips = change_speed(clips, augment.speed) if augment.speed else clips
        clips = pitch_shift_and_equalise(clips, augment.pitch, augment.gain_db)
        empty = chance(clips, settings.empty)
        if backgrounds is not None:
            empty = empty | (backgrounds.timed & chance(clips, TIMED_ALONE))
        power, marks, shares = self.foreground(clips, labels, ~empty)
        if settings.rooms:
            frame_seconds = acoustics.step_seconds / acoustics.stride
            power = reverberate(power, settings.rooms, frame_seconds, acoustics.noise, acoustics.rooms)
        level = torch.where(empty, 1, self.by_step(power @ acoustics.band_widths).amax(1, keepdim=True))

        wanted = chance(power, settings.background) | empty
        below_db = uniform(power, *settings.background_db) * ~empty
        recorded = torch.zeros_like(wanted)
        if backgrounds is not None:
            frames, own_marks, timed = self.moved(backgrounds)
            recorded = timed | (wanted & chance(power, settings.recorded))
            power = self.laid_under(
                power, frames, level * recorded, torch.where(timed, uniform(power, *TIMED_BELOW_DB), below_db)
            )
            marks = torch.where((marks > 0) | (own_marks > 0), 1, torch.minimum(marks, own_marks))
            shares = shares + own_marks.clamp(min=0).mean(1).sqrt()
        # Alone, synthetic noise stays nearly steady: swelling noise is what wind and waves sound like.
        synthetic = ambience(power, acoustics.noise, 0.7 * empty)
        synthetic = either(chance(power, ARTEFACT_SHARE), pick(acoustics.artefacts, len(power)), synthetic)
        is_floor = recorded | ~wanted
        below_db = torch.where(is_floor, uniform(power, *FLOOR_BELOW_DB), below_db)
        power = self.laid_under(power, synthetic, level * (~is_floor | chance(power, 0.5)), below_db)

        power = through_microphone(power, settings.microphones) if settings.microphones else power
        power = low_pass(power, augment.low_pass) if augment.low_pass else power
        if augment.time_mask or augment.mel_mask:
            power = either(chance(power, 0.5), mask(power, augment.time_mask, augment.mel_mask), power)
        return Scenes(power, shares / shares.sum(1, keepdim=True).clamp(min=TINY), marks)

    def foreground(self, clips: Tensor, labels: Tensor, occupied: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sum of each scene's sounds, their marks, and each class's amplitude."""
        settings, batch, slots = self.settings, len(clips), len(self.settings.sounds)
        sources = torch.cat([steps_of(clips, 0).roll(slot) for slot in range(slots)])  # the clip in each slot
        labels, envelope = labels[sources], (clips @ self.acoustics.band_widths)[sources]  # (slots·B, C), (slots·B, T)
        present = torch.cat([occupied & chance(occupied, share) for share in settings.sounds])
        gate = self.crop_gate(envelope)
        kind = self.augment.shift
        time_shift = TimeShift(
            0 if kind == "none" else self.augment.max_shift, "zeros" if kind == "zeros" else "circular"
        )
        gate, offsets = time_shift(gate)
        loudness = self.by_step(shift(envelope, offsets) * gate)
        peak = loudness.amax(1, keepdim=True)
        quieter_db = uniform(envelope, 0, settings.spread_db) * (steps_of(envelope, 0) >= batch)[:, None]
        gain = (present & (peak > TINY)) * decibels(-quieter_db) / peak.clamp(min=TINY)
        # Each frame of a scene is a weighted sum of one frame per slot, which one lookup gives without copies.
        rows = shift(sources[:, None] * clips.shape[1] + steps_of(clips, 1), offsets)
        rows, weights = (part.view(slots, -1).T for part in (rows, gate * gain))
        power = embedding_bag(rows, clips.flatten(0, 1), mode="sum", per_sample_weights=weights).view_as(clips)

        active = loudness * gain > decibels(-ACTIVE_WITHIN_DB - quieter_db)
        # The floor of a clip with loud peaks may be the sound itself, or only the noise that it was recorded in.
        floor = (
            torch.where(loudness > peak * 1e-7, loudness, torch.inf).sort(1).values[:, loudness.shape[1] // 20, None]
        )
        clear = (loudness > floor * ABOVE_FLOOR) | (peak < floor * CONTRAST)
        sure, active = (bridged(part, self.acoustics.step_seconds) for part in (active & clear, active))
        sure, active = (
            (part[..., None] * labels[:, None]).unflatten(0, (slots, batch)).amax(0) for part in (sure, active)
        )
        marks = 2 * sure - active
        amplitudes = (loudness * gain).mean(1, keepdim=True).sqrt() * labels
        return power, marks, amplitudes.unflatten(0, (slots, batch)).sum(0)

    def crop_gate(self, envelope: Tensor) -> Tensor:
        """(B, T) gains that keep a stretch around a loud frame of some clips, and all of the others."""
        length, frames = envelope.shape[1], steps_of(envelope, 1)
        shortest = min(1, SHORTEST_CROP_SECONDS / (self.acoustics.steps * self.acoustics.step_seconds))
        centre = loud_frame(envelope)
        span = length * uniform(envelope, math.log(shortest), 0).exp()
        first = centre - span * uniform(envelope, 0, 0.7)
        gate = (torch.minimum(frames - first, first + span - frames) / FADE_FRAMES + 1).clamp(0, 1).square()
        return torch.where(chance(envelope, self.settings.crop), gate, 1)

    def by_step(self, envelope: Tensor) -> Tensor:
        stride, steps = self.acoustics.stride, self.acoustics.steps
        return pad(envelope, (0, stride))[:, : steps * stride].unflatten(1, (steps, stride)).mean(2)

    def moved(self, backgrounds: Backgrounds) -> Backgrounds:
        """Rolled by whole steps, so that the marks can follow."""
        marks, offsets = TimeShift(0 if self.augment.shift == "none" else 0.5)(backgrounds.marks)
        frames = shift(backgrounds.frames, offsets * self.acoustics.stride)
        frames = pitch_shift_and_equalise(frames, self.augment.pitch, self.augment.gain_db)
        return Backgrounds(frames, marks, backgrounds.timed)

    def laid_under(self, power: Tensor, other: Tensor, level: Tensor, below_db: Tensor) -> Tensor:
        """Add `other` with its loudest step `below_db` under `level`."""
        peak = self.by_step(other @ self.acoustics.band_widths).amax(1, keepdim=True)
        return torch.addcmul(
            power, other, (level * decibels(-below_db) / peak.clamp(min=TINY) * (peak > TINY))[..., None]
        )


def bridged(active: Tensor, step_seconds: float) -> Tensor:
    """Fill the short pauses of `active` (B, steps): a dilation, then an erosion."""
    reach = round(LONGEST_PAUSE_SECONDS / step_seconds / 2)
    widened = max_pool1d(pad(active.float(), (2 * reach, 2 * reach))[:, None], 2 * reach + 1, 1)
    return -max_pool1d(-widened, 2 * reach + 1, 1)[:, 0]
