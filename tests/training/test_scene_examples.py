"""Which clips, annotated windows and rooms a detector's scenes are made of, and how they are marked."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from corpora import CLEAN_SCENES, STEPS, tiny_corpus, tiny_recipe, tiny_trainer

from audiograph.datasets.clips import Event
from audiograph.datasets.corpus import Split, TimedWindow
from audiograph.runtime.errors import InputError
from audiograph.training.setup import prepare

ALONE = CLEAN_SCENES | {"scenes__empty": 1, "scenes__recorded": 1}  # scenes that are a recorded background


def detector_trainer(corpus, split=None, fold=0, **changes):
    return tiny_trainer(corpus, split, fold, model__detect=True, **changes)


def window(path="long.wav", events=(), rejected=(), complete=True):
    events, rejected = (tuple(Event(*event) for event in part) for part in (events, rejected))
    return TimedWindow(0, Path(path), events, rejected, complete)


def scenes_of(trainer, example=0, count=64):
    """With the example that is loudest in each."""
    torch.manual_seed(0)
    (frames,), shares, marks = trainer.examples.batch(torch.full((count,), example), augment=True)
    return frames.sum(1).argmax(1), frames, shares, marks


def drawn(marks):
    """A string for each class: # where it sounds, . where it does not, ? where that is unknown."""
    return ["".join(".#?"[int(mark)] for mark in column) for column in marks.T]


def with_background(corpus):
    return replace(corpus, classes=(*corpus.classes[:-1], "Background"))


def write_room(name, delay=0, echo=0.3):
    """An impulse, and its echo 0.5 s later."""
    samples = np.zeros(6000)
    samples[[delay, delay + 2000]] = 0.9, echo
    soundfile.write(name, samples, 4000)
    return Path(name)


def test_backgrounds_are_the_audible_negatives_of_the_training_fold():
    corpus = tiny_corpus("ab------", audible=np.arange(8) != 4)
    loudest, _, shares, marks = scenes_of(detector_trainer(corpus, Split(np.arange(5), np.arange(5, 8)), **ALONE))
    assert set(loudest.tolist()) == {2, 3} and not marks.any() and not shares.any()


def test_an_annotated_recording_is_heard_only_in_the_folds_that_train_on_it():
    corpus = tiny_corpus("abab", [window("0.wav", [(0.5, 1, "a")]), window("1.wav", [(0.5, 1, "b")])])
    for fold, example in ((1, 5), (2, 4)):
        assert set(scenes_of(detector_trainer(corpus, corpus.splits[fold], fold, **ALONE))[0].tolist()) == {example}


def test_a_recording_without_events_is_not_both_trained_and_tested_on():
    corpus = tiny_corpus("--ab", [window("rejected.wav", rejected=[(0.5, 1, "a")], complete=False)])
    sides = [detector_trainer(corpus, corpus.splits[fold], fold, **ALONE) for fold in (1, 2)]
    trained = [4 in scenes_of(trainer)[0] for trainer in sides]
    sides[0].examples.hold_out(corpus.splits[1].test, ())
    assert not (trained[0] and 4 in scenes_of(sides[0])[0])


def test_an_annotated_window_trains_on_its_own_times_wherever_it_is_shifted():
    corpus = tiny_corpus("ab", [window(events=[(0.5, 1, "b")])])
    _, frames, shares, marks = scenes_of(detector_trainer(corpus, **ALONE))
    level = frames[..., 2].unflatten(1, (STEPS, -1)).mean(2)
    assert torch.equal(marks[..., 1] == 1, level > 0.2 * level.amax(1, keepdim=True))
    assert len(marks[..., 1].unique(dim=0)) > 10 and not marks[..., 0].any()
    assert shares.unique(dim=0).tolist() == [[0, 1]]


def test_annotated_windows_are_not_crowded_out_by_plain_backgrounds():
    corpus = tiny_corpus("ab" + "-" * 13, [window(events=[(0.5, 1, "b")])])
    assert 0.2 < (scenes_of(detector_trainer(corpus, **ALONE))[0] == 15).float().mean() < 0.8


@pytest.mark.parametrize(
    ("annotation", "marks"),
    [
        (window(events=[(0.2, 0.5, "a"), (0.4, 0.7, "b")]), ["..###.....", "....###..."]),
        (window(events=[(0.2, 0.5, "a")], complete=False), ["??###?????", "??...?????"]),
        (window(rejected=[(0.2, 0.5, "a")], complete=False), ["??...?????", "??????????"]),
        (window(events=[(0.3, 0.5, "a")], rejected=[(0, 0.7, "a")], complete=False), ["...##..???", "???..?????"]),
        (window(events=[(0.31, 0.32, "b")]), ["..........", "...#......"]),
        (window(rejected=[(0, 1, "unheard of")], complete=False), ["??????????", "??????????"]),
    ],
)
def test_an_annotation_says_only_what_its_author_heard(annotation, marks):
    trainer = detector_trainer(tiny_corpus("ab", [annotation]), augment__shift="none", **ALONE)
    assert drawn(scenes_of(trainer, count=2)[3][0, :10]) == marks


def test_the_background_class_is_wherever_no_event_is():
    trainer = detector_trainer(with_background(tiny_corpus("abz")), augment__shift="none", **CLEAN_SCENES)
    _, _, shares, marks = scenes_of(trainer, example=0, count=2)
    assert drawn(marks[0, :12]) == [".....#####..", "............", "#####.....##"] and shares[0].tolist() == [1, 0, 0]
    _, _, shares, marks = scenes_of(trainer, example=2, count=2)
    assert drawn(marks[0, :6]) == ["......", "......", "######"] and shares[0].tolist() == [0, 0, 1]


def test_what_is_unknown_is_not_background():
    corpus = with_background(tiny_corpus("abz", [window(events=[(0.2, 0.5, "a")], complete=False)]))
    trainer = detector_trainer(corpus, Split(np.arange(2), np.array([2])), augment__shift="none", **ALONE)
    assert drawn(scenes_of(trainer, count=2)[3][0, :6]) == ["??###?", "??...?", "??...?"]


def test_each_room_is_tested_in_one_fold_and_trained_in_the_others():
    corpus = tiny_corpus(rooms=list("vwxyz"))
    assert [tuple(map("".join, corpus.rooms_of(fold))) for fold in (1, 2)] == [("wy", "vxz"), ("vxz", "wy")]
    assert corpus.rooms_of(0) == (list("vwxyz"), ())  # the final model
    assert replace(corpus, rooms=["v"]).rooms_of(1) == (["v"], ())


def test_a_fold_trains_in_its_own_rooms_which_start_at_their_direct_sound():
    corpus = tiny_corpus(rooms=[write_room("dry.wav", echo=0), write_room("echo.wav", delay=1500)])
    [echoing], [dry] = (
        detector_trainer(corpus, corpus.splits[fold], fold).examples.mixer.acoustics.rooms.sum(2) for fold in (1, 2)
    )
    assert echoing.argmax() == dry.argmax() == 0 and dry[2:].max() < 1e-6 * dry[0]
    assert 2 + echoing[2:].argmax() in (19, 20)


def test_an_unusable_room_is_named():
    soundfile.write("silent.wav", np.zeros(4000), 4000)
    Path("broken.wav").write_text("no audio")
    for name in ("silent.wav", "broken.wav"):
        with pytest.raises(InputError, match=f"room response {name}"):
            detector_trainer(tiny_corpus(rooms=[Path(name)]))


def test_held_out_scenes_are_of_the_test_fold_and_the_same_for_every_model():
    corpus, held = tiny_corpus("aabc"), []
    for seed, changes in enumerate([{}, {"model__pool": "none", "augment__speed": 0.3, "augment__shift": "none"}]):
        trainer = detector_trainer(corpus, corpus.splits[1], 1, **changes)
        state = torch.manual_seed(seed).get_state()
        held.append(trainer.examples.hold_out(corpus.splits[1].test, ()))
        assert torch.equal(torch.get_rng_state(), state) and not trainer.model.training
    assert np.array_equal(held[0].marks, held[1].marks) and not np.array_equal(held[0].scores, held[1].scores)
    assert (held[0].marks > 0).any((0, 1)).tolist() == [True, True, False]
    assert 0 <= held[0].scores.min() <= held[0].scores.max() <= 1 and held[0].step_seconds.tolist() == [0.1]


def test_a_stretch_annotated_as_background_is_no_event():
    corpus = with_background(tiny_corpus("abz", [window(events=[(0.2, 0.5, "Background")], complete=False)]))
    trainer = detector_trainer(corpus, Split(np.arange(2), np.array([2])), augment__shift="none", **ALONE)
    _, _, shares, marks = scenes_of(trainer, count=2)
    assert drawn(marks[0, :6]) == ["??...?", "??...?", "??###?"] and shares[0].tolist() == [0, 0, 1]


def test_levels_are_those_of_the_waveform_whatever_the_pitch():
    trainer = detector_trainer(tiny_corpus())
    tones = (torch.tensor([[300], [800], [1600]]) * torch.arange(8000) * 2 * torch.pi / 4000).sin()
    levels = trainer.model.frontend(tones).mean(1) @ trainer.examples.acoustics.band_widths
    assert levels.max() < 1.2 * levels.min()


@pytest.mark.parametrize(("seconds", "times"), [(10, "7,7.5"), (8, "7.5,"), (1, "0.2,0.7")])
def test_from_a_table_to_a_scene_the_marks_stay_on_the_sound(seconds, times):
    samples, onset = np.zeros(4000 * seconds), round(4000 * float(times.partition(",")[0]))
    samples[onset : onset + 2000] = 0.5 * np.sin(np.arange(2000))
    soundfile.write("timed.wav", samples, 4000)
    soundfile.write("long.wav", 0.5 * np.sin(np.arange(20000) / 2), 4000)
    Path("labels.csv").write_text(f"file,label,start,end\nlong.wav,b,,\ntimed.wav,a,{times}\n")
    changes = ALONE | {"data__root": "labels.csv", "data__partial": True, "augment__shift": "none"}
    corpus, _ = prepare(tiny_recipe(model__detect=True, **changes), None, torch.device("cpu"))
    _, frames, _, marks = scenes_of(detector_trainer(corpus, **changes), count=2)
    level = frames[0].sum(1).view(STEPS, -1).mean(1)
    assert torch.equal(marks[0, :, 0] == 1, level > 0.5 * level.max())
