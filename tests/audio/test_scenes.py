"""Mixed scenes: that their marks tell where each sound is, and that their levels are those asked for."""

import pytest
import torch
from torch.testing import assert_close

from audiograph.audio.ambience import ambience, artefact_waveforms
from audiograph.audio.rooms import reverberate, through_microphone
from audiograph.audio.scenes import Acoustics, Backgrounds, SceneMixer, bridged
from audiograph.config.recipe import AugmentSettings, SceneSettings

BATCH, STEPS, STRIDE, BANDS = 96, 40, 2, 12
FRAMES = STEPS * STRIDE
CLEAN = {"sounds": (1,), "crop": 0, "empty": 0, "background": 0, "rooms": 0, "microphones": 0}
LABELS = torch.eye(3).repeat(BATCH // 3, 1)
STEADY = torch.ones(1, FRAMES, BANDS)
UNSHIFTED = {"shift": "none"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mixer(augment=None, artefacts=STEADY, measured=None, **settings):
    acoustics = Acoustics(STRIDE, STEPS, 0.1, torch.ones(BANDS), STEADY, artefacts, measured)
    return SceneMixer(SceneSettings(**CLEAN | settings), AugmentSettings(**augment or {}), acoustics)


def clips_of(levels):
    """Class c sounds in band c, with the power `levels` (steps,), from clips that differ in gain by 80 dB."""
    clips = torch.zeros(BATCH, FRAMES, BANDS)
    clips[..., :3] = levels.repeat_interleave(STRIDE)[:, None] * LABELS[:, None]
    return clips * torch.logspace(-4, 4, BATCH)[:, None, None]


def burst(first=10, last=20, rest=0.0):
    levels = torch.full((STEPS,), rest)
    levels[first:last] = 1
    return levels


def by_step(frames):
    return frames.unflatten(1, (STEPS, STRIDE)).mean(2)


def peak_db(frames, band):
    return 10 * by_step(frames)[..., band].amax(1).log10()


def backgrounds(timed=False, mark=0):
    """Steady, in the last band."""
    frames = (STEADY * (torch.arange(BANDS) == BANDS - 1) * 1e3).expand(BATCH, -1, -1)
    return Backgrounds(frames, torch.full((BATCH, STEPS, 3), float(mark)), torch.full((BATCH, 1), timed))


@pytest.mark.parametrize("augment", [{}, {"shift": "zeros"}, UNSHIFTED, {"speed": 0.3}])
@pytest.mark.parametrize("crop", [0, 1])
def test_marks_are_where_the_sound_is(augment, crop):
    power, marks, _ = mixer(augment, crop=crop).foreground(clips_of(burst()), LABELS, torch.ones(BATCH, 1, dtype=bool))
    level = by_step(power)[..., :3]
    assert (marks[level > 0.05] == 1).all() and (marks[level == 0] == 0).all()
    frames, _, marks = mixer(augment, crop=crop)(clips_of(burst()), LABELS, None)
    level = by_step(frames)[..., :3]
    assert (marks[level > 0.05] == 1).all() and (level[marks == 1] > 1e-4).all()
    assert (len(marks.sum(2).unique(dim=0)) > 3) == (augment != UNSHIFTED or crop == 1)


def test_a_crop_keeps_the_loud_moment_and_often_little_else():
    frames, _, marks = mixer(UNSHIFTED, crop=1)(clips_of(burst(30, 31, rest=1e-6)), LABELS, None)
    assert torch.equal(marks[:, 30], LABELS) and (by_step(frames).sum(2).argmax(1) == 30).all()
    lengths = mixer(crop=1)(clips_of(burst(0, STEPS)), LABELS, None).marks.clamp(min=0).sum((1, 2))
    assert 2 <= lengths.min() < 10 and lengths.max() > 25


@pytest.mark.parametrize(("rest", "mark"), [(1e-5, 0), (1e-2, -1), (0.3, 1)])
def test_a_clips_floor_is_silence_if_faint_the_sound_if_loud_and_else_unknown(rest, mark):
    marks = mixer(UNSHIFTED)(clips_of(burst(rest=rest)), LABELS, None).marks
    assert torch.equal(marks, torch.where(burst() > 0, 1, mark)[:, None] * LABELS[:, None])


def test_short_pauses_are_bridged_and_nothing_grows():
    def drawn(text):
        return torch.tensor([[character == "#" for character in text]])

    assert torch.equal(bridged(drawn(".#..##..........#."), 0.1) > 0, drawn(".#####..........#."))
    marks = mixer(UNSHIFTED)(clips_of(burst(10, 14) + burst(16, 20)), LABELS, None).marks
    assert torch.equal(marks, burst(10, 20)[:, None] * LABELS[:, None])


def test_further_sounds_come_by_their_chance_and_within_the_spread():
    scenes = mixer(sounds=(1, 0.5), spread_db=12)(clips_of(burst()), LABELS, None)
    levels = torch.stack([peak_db(scenes.frames, band) for band in range(3)], dim=1)
    present = scenes.marks.amax(1) > 0
    others = levels[present & (LABELS == 0)]
    assert levels[LABELS > 0].abs().max() < 0.1 and 0.3 < len(others) / BATCH < 0.7
    assert -12.1 < others.min() < -9 and -3 < others.max() < 0.1
    assert torch.equal(present, levels > -20)
    amplitudes = 10 ** (levels / 20) * present
    assert_close(scenes.shares, amplitudes / amplitudes.sum(1, keepdim=True), atol=0.02, rtol=0)


def test_a_sound_far_below_the_first_is_marked_for_its_whole_length():
    marks = mixer(UNSHIFTED, sounds=(1, 1), spread_db=60)(clips_of(burst()), LABELS, None).marks
    assert (marks.sum((1, 2)) == 20).all()


def test_unlabelled_and_silent_clips_leave_no_mark():
    for clips, labels in ((clips_of(burst()), 0 * LABELS), (0 * clips_of(burst()), LABELS)):
        frames, shares, marks = mixer(sounds=(1, 1), rooms=1, microphones=1, crop=1)(clips, labels, backgrounds())
        assert frames.isfinite().all() and not shares.any() and not marks.any()


@pytest.mark.parametrize("recorded", [None, backgrounds()])
def test_an_empty_scene_is_background_alone(recorded):
    frames, shares, marks = mixer(empty=1)(clips_of(burst()), LABELS, recorded)
    assert not shares.any() and not marks.any() and (by_step(frames).sum(2).amax(1) > 0.99).all()


def test_some_empty_scenes_are_artefacts():
    frames = mixer(empty=1, artefacts=click()[:1])(clips_of(burst()), LABELS, None).frames
    assert 0 < (frames[:, 0].sum(1) == 0).float().mean() < 0.5


def test_a_background_lies_as_far_below_the_sound_as_asked():
    recorded = mixer(background=1, recorded=1, background_db=(6, 12))(clips_of(burst()), LABELS, backgrounds())
    levels = peak_db(recorded.frames, -1)
    assert -12.1 < levels.min() < -11 and -7 < levels.max() < -5.9
    synthetic = mixer(UNSHIFTED, background=1, background_db=(10, 10))(clips_of(burst()), LABELS, None)
    sound = by_step(mixer(UNSHIFTED).foreground(clips_of(burst()), LABELS, torch.ones(BATCH, 1, dtype=bool))[0])
    assert_close((by_step(synthetic.frames) - sound).sum(2).amax(1), torch.full((BATCH,), 0.1))


def test_backgrounds_come_by_their_chance():
    frames = mixer(background=0.5, recorded=1, background_db=(10, 10))(clips_of(burst()), LABELS, backgrounds()).frames
    assert 0.3 < (peak_db(frames, -1) > -11).float().mean() < 0.7


def test_a_sound_on_a_partly_annotated_window_is_known_and_the_rest_is_not():
    frames, _, marks = mixer(UNSHIFTED)(clips_of(burst()), LABELS, backgrounds(timed=True, mark=-1))
    assert torch.equal(marks, torch.where(by_step(frames)[..., :3] > 0.5, 1.0, -1.0))
    assert 0 < (marks.amax((1, 2)) > 0).float().mean() < 1 and (peak_db(frames, -1) > -15).all()


@pytest.mark.parametrize(
    ("settings", "augment"),
    [({"rooms": 1}, {}), ({"microphones": 1}, {}), ({}, {"low_pass": 1}), ({}, {"mel_mask": 0.5})],
)
def test_what_colours_a_scene_leaves_its_marks_alone(settings, augment):
    clips = (burst().repeat_interleave(STRIDE)[:, None] * STEADY).expand(BATCH, -1, -1)
    plain, coloured = mixer(UNSHIFTED)(clips, LABELS, None), mixer(UNSHIFTED | augment, **settings)(clips, LABELS, None)
    assert torch.equal(plain.marks, coloured.marks) and (plain.frames - coloured.frames).abs().max() > 0.05


@pytest.mark.parametrize("augment", [{"speed": 0.3}, {"pitch": 2}, {"gain_db": 10}])
def test_each_sound_is_augmented_before_it_is_mixed(augment):
    clips = clips_of(burst()) + clips_of(burst()).roll(6, 2)
    plain, changed = (mixer(UNSHIFTED | keys)(clips, LABELS, None).frames for keys in ({}, augment))
    assert (plain - changed).abs().max() > 0.1


def click():
    return (STEADY * (torch.arange(FRAMES) == 10)[:, None]).expand(BATCH, -1, -1)


def test_a_room_adds_a_dying_tail_after_the_sound():
    power = reverberate(click(), 0.5, 0.05, STEADY, None)
    in_room = power[:, 12:].sum((1, 2)) > 1e-3
    assert 0.3 < in_room.float().mean() < 0.7 and power.min() >= 0
    assert_close(power[~in_room], click()[~in_room])
    envelope = power[in_room].sum(2)
    assert (envelope[:, 9] < envelope[:, 12] / 10).all() and (envelope[:, 12:].diff() < 1e-4).all()
    direct_db = 10 * (envelope[:, 10] / envelope[:, 12:].sum(1)).log10()
    assert -20 < direct_db.min() < 0 < direct_db.max() < 25


def test_a_measured_room_echoes_when_it_was_measured_to():
    measured = STEADY * (torch.arange(FRAMES) == 4)[:, None]
    frames = mixer(UNSHIFTED, measured=measured, rooms=1)(click(), LABELS, None).frames
    assert set(frames.sum(2)[:, 11:].argmax(1).add(1).tolist()) == {2, 4}  # a synthetic tail starts at 2


def test_a_microphone_only_takes_from_a_steady_sound_and_only_by_its_chance():
    power = STEADY.expand(BATCH, -1, -1)
    assert torch.equal(through_microphone(power, 0), power)
    heard = through_microphone(power, 1)
    assert heard.min() > 0 and heard.max() <= 1 and heard[..., 0].mean() < 0.5 and heard[..., -1].mean() < 0.7


def test_ambience_swells_unless_it_is_smooth():
    rough, smooth = (ambience(click(), STEADY, torch.full((BATCH, 1), value)) for value in (0.0, 1.0))
    assert_close(smooth, smooth[:, :1].expand_as(smooth))
    assert rough.log().std(1).mean() > 0.1 and rough.min() > 0


def test_artefacts_are_mains_hum_or_last_bits_and_always_the_same():
    waveforms = artefact_waveforms(4000, 4000)
    bits = (waveforms == waveforms.round()).all(1)
    hertz = torch.fft.rfft(waveforms[~bits]).abs().argmax(1)
    assert bits.any() and len(hertz) and ((hertz % 50 == 0) | (hertz % 60 == 0)).all()
    assert torch.equal(artefact_waveforms(4000, 4000), waveforms)
