import pytest
import torch
from helpers import AUGMENTATIONS
from torch.testing import assert_close

from audiograph.audio.augment import Augmenter, crop, mix, pitch_shift_and_equalise, splice
from audiograph.audio.shift import TimeShift, shift
from audiograph.config.recipe import AugmentSettings


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_each_clip_gets_its_own_offset():
    signal, offsets = torch.arange(1.0, 6).repeat(2, 1), torch.tensor([2, -1])
    assert shift(signal, offsets).tolist() == [[4, 5, 1, 2, 3], [2, 3, 4, 5, 1]]
    assert shift(signal, offsets, "zeros").tolist() == [[0, 0, 1, 2, 3], [2, 3, 4, 5, 0]]


@pytest.mark.parametrize("shape", [(64, 20), (64, 20, 3)])
@pytest.mark.parametrize("fill", ["circular", "zeros"])
def test_the_module_returns_the_offsets_it_used(shape, fill):
    signal = torch.rand(shape)
    shifted, offsets = TimeShift(0.25, fill)(signal)
    assert (offsets.min(), offsets.max()) == (-5, 5)
    assert torch.equal(shifted, shift(signal, offsets, fill))


def test_mixing_matches_loudness_before_applying_the_ratio():
    power = torch.zeros(2, 4, 2)
    power[0, :, 0], power[1, :, 1] = 1000, 0.001
    mixed, targets = mix(power, torch.eye(2), share=1)
    amplitudes = mixed[:, 0].sqrt()
    assert_close(amplitudes / amplitudes.sum(1, keepdim=True), targets)


def alternating_bands(clips):
    """Loud in the first band or faint in the second, in turn, with the band as the class."""
    targets = torch.eye(2).repeat(clips // 2, 1)
    return (targets * torch.tensor([1000, 0.001]))[:, None].repeat(1, 50, 1), targets


def test_a_splice_is_one_stretch_and_counts_by_its_length():
    power, own = alternating_bands(200)
    spliced, targets = splice(power, own)
    assert_close(spliced.amax(2), spliced.sum(2))
    assert_close(spliced.sum(2), torch.full((200, 50), 2.0))
    assert_close(targets, spliced.mean(1) / 2)
    assert (spliced[..., 0].diff() != 0).sum(1).max() == 2
    assert 0.38 <= (targets * own).sum(1).min() < 0.45


def test_silence_that_is_spliced_in_brings_no_label():
    power, own = alternating_bands(200)
    power[1::2] = 0
    assert_close(splice(power, own)[1][::2], own[::2])


def test_a_clip_is_spliced_or_mixed_but_not_both():
    power, own = alternating_bands(400)
    frames, targets, _ = Augmenter(AugmentSettings(mix=1, splice=0.25), torch.ones(1, 50, 2))(power, own)
    spliced = (frames.amin(2) == 0).all(1)
    assert 70 < spliced.sum() < 130 and (frames[~spliced] > 0).all()
    amplitudes = frames.sqrt().sum(1)
    assert_close(targets, amplitudes / amplitudes.sum(1, keepdim=True))


def test_gain_and_pitch_stay_within_their_limits():
    power = torch.ones(50, 3, 16)
    decibels = 10 * pitch_shift_and_equalise(power, 0, 6).log10()
    assert 5 < decibels.abs().max() <= 6.001
    moved = pitch_shift_and_equalise(power * (torch.arange(16) == 8), 2, 0)[:, 0].argmax(1)
    assert set(moved.tolist()) == {6, 7, 8, 9, 10}


def test_cropping_keeps_the_loud_moment():
    power = torch.full((50, 100, 2), 1e-9)
    power[:, 70] = 1
    cropped = crop(power, 1)
    assert (cropped[:, 70] == 1).all() and (cropped == 0).any(1).float().mean() > 0.9


def test_masks_blank_whole_frames_and_bands_and_noise_alone_has_no_label():
    power, targets, noise = torch.ones(40, 50, 20), torch.ones(40, 1), torch.ones(2, 50, 20)
    masked = Augmenter(AugmentSettings(time_mask=0.2, mel_mask=0.2), noise)(power, targets).frames
    assert 0 < (masked.amax(2) < 1).sum(1).max() <= 10 and 0 < (masked.amax(1) < 1).sum(1).max() <= 4
    assert not Augmenter(AugmentSettings(hiss_only=1), noise)(power, targets).targets.any()


def test_stale_edges_come_from_the_unshifted_clip():
    power = torch.rand(8, 50, 4)
    augmented = Augmenter(AugmentSettings(stale_edges=True), None)(power, torch.ones(8, 1))
    assert torch.equal(augmented.edge_frames, power) and not torch.equal(augmented.frames, power)


def augmented(power, **settings):
    noise = torch.ones(2, *power.shape[1:])
    return Augmenter(AugmentSettings(shift="none", **settings), noise)(power, torch.eye(len(power))).frames


def test_speed_stretches_a_sound_about_its_loudest_frame():
    power = torch.zeros(100, 200, 2)
    power[:, 80:120], power[:, 100] = 1, 2
    stretched = augmented(power, speed=0.4)[..., 0]
    factors = ((stretched > 0).sum(1) / 40).log()
    assert -0.45 < factors.min() < -0.3 and 0.3 < factors.max() < 0.45 and (stretched[:, 100] == 2).all()


def test_low_pass_empties_the_top_bands_of_its_share_of_clips():
    bands = augmented(torch.ones(200, 3, 100), low_pass=0.3)[:, 0]
    assert (bands.diff() <= 0).all() and bands[:, :50].all() and set(bands.unique().tolist()) == {0, 1}
    assert 0.2 < (bands[:, -1] == 0).float().mean() < 0.4


def test_hiss_lies_well_below_its_share_of_clips():
    power = torch.zeros(200, 3, 8)
    power[:, 0] = 1e4
    floors = augmented(power, hiss=0.3)[:, 1].mean(1)
    assert 0.2 < (floors > 0).float().mean() < 0.4 and floors.max() < 1e2


@pytest.mark.parametrize("key", AUGMENTATIONS)
def test_no_augmentation_is_ignored_and_none_is_on_by_default(key):
    power = torch.rand(16, 20, 8)
    assert torch.equal(augmented(power), power) and not torch.equal(augmented(power, **{key: 0.9}), power)
