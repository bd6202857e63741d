"""Joining several sources, and the windows that annotated recordings add."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from labelled import record, touch, write

from audiograph.config.lookup import load_recipe, recipe_text
from audiograph.datasets.clips import Annotated, Event
from audiograph.datasets.corpus import target_matrix
from audiograph.datasets.folds import grouped_splits
from audiograph.datasets.sources import list_material
from audiograph.datasets.timed import timed_windows
from audiograph.runtime.errors import InputError

PETS = ("pets/cat/1.wav", "pets/dog/2.wav")


def recipe_with(sources, **overrides):
    write("mine.yaml", f"data: {{root: .}}\nsources: {sources}\n")
    return load_recipe("mine.yaml", overrides)


def material(sources):
    return list_material(recipe_with(sources))


def labels_of(found):
    return {clip.name: clip.labels for clip in found.listing.clips}


def manifest(folder, header, *rows):
    record(*{f"{folder}/{row.partition(',')[0]}" for row in rows})
    write(f"{folder}/labels.csv", "\n".join([header, *rows]))


def test_classes_are_renamed_made_negatives_or_skipped():
    touch(*PETS, "street/Dog_Bark/1.wav", "street/drill/2.wav", "street/talk/3.wav", "street/CAT/4.wav")
    found = material("{pets: , street: {rename: 'dog bark: Dog', negatives: Drill, skip: talk}}")
    assert found.listing.classes == ("cat", "dog")
    assert labels_of(found) == {
        "pets/cat/1.wav": ("cat",),
        "pets/dog/2.wav": ("dog",),
        "street/CAT/4.wav": ("cat",),
        "street/Dog_Bark/1.wav": ("dog",),
        "street/drill/2.wav": (),
    }


def test_roles_and_weights():
    touch(*PETS, "far/off/fan.wav", "beds/wind/gust.wav", "halls/nave.wav")
    other = "{root: far/off, role: negatives, weight: 0.5}"
    found = material("{pets: , beds: {role: backgrounds}, halls: {role: rooms}, other: " + other + "}")
    assert found.listing.classes == ("cat", "dog") and found.rooms == [Path("halls/nave.wav").absolute()]
    assert found.weights == {"pets/cat/1.wav": 1, "pets/dog/2.wav": 1, "other/fan.wav": 0.5, "beds/wind/gust.wav": 0}
    assert labels_of(found)["other/fan.wav"] == labels_of(found)["beds/wind/gust.wav"] == ()


def test_negatives_join_the_background_class_if_there_is_one():
    touch(*PETS, "pets/Background/3.wav", "other/fan.wav")
    assert labels_of(material("{pets: , other: {role: negatives}}"))["other/fan.wav"] == ("Background",)


def test_a_source_of_negatives_can_skip_classes():
    touch(*PETS, "other/fan/1.wav", "other/puppy/2.wav")
    found = labels_of(material("{pets: , other: {role: negatives, skip: puppy}}"))
    assert {name: labels for name, labels in found.items() if "other" in name} == {"other/fan/1.wav": ()}


def test_groups_of_different_sources_stay_apart():
    for folder in ("one", "two"):
        manifest(folder, "file,label,group", "a.wav,cat,site", "b.wav,dog,site")
    assert list(Counter(clip.group for clip in material("{one: , two: }").listing.clips).values()) == [2, 2]


def test_the_first_given_folds_are_kept_and_the_rest_is_dealt_out_in_whole_groups():
    manifest("plain", "file,label,group", *(f"{index}.wav,owl,{index // 2}" for index in range(8)))
    manifest("first", "file,label,fold", "a.wav,cat,3", "b.wav,dog,7")
    manifest("many", "file,label,fold", *(f"{fold}.wav,cat,{fold}" for fold in range(1, 5)))
    folds = [clip.fold for clip in material("{plain: , first: , many: }").listing.clips]
    assert folds == [3, 3, 7, 7, 3, 3, 7, 7, 3, 7, 3, 7, 3, 7]


def test_a_source_that_lacks_a_fold_keeps_the_numbers_of_its_others():
    manifest("first", "file,label,fold", "a.wav,cat,1", "b.wav,dog,2", "c.wav,dog,3")
    manifest("second", "file,label,fold", "a.wav,cat,2", "b.wav,dog,3")
    assert [clip.fold for clip in material("{first: , second: }").listing.clips] == [1, 2, 3, 2, 3]


def test_negatives_are_spread_over_made_folds():
    touch(*(f"{folder}/{index}.wav" for folder in ("pets/cat", "pets/dog", "other") for index in range(6)))
    clips, classes, _ = material("{pets: , other: {role: negatives}}").listing
    targets = target_matrix([clip.labels for clip in clips], classes)
    splits = grouped_splits(targets, [clip.group for clip in clips], classes, 3)
    assert [(~targets[split.test].any(1)).sum() for split in splits.values()] == [2, 2, 2]


def test_timed_events_follow_their_classes():
    rows = "a.wav,bark,1,2,yes", "a.wav,drill,3,4,yes", "a.wav,bark,5,6,no", "b.wav,talk,1,2,yes", "b.wav,bark,3,4,yes"
    manifest("street", "file,label,start,end,verdict", *rows)
    [kept] = material("{street: {rename: 'bark:dog', negatives: drill, skip: talk}}").listing.recordings
    assert (kept.name, kept.events, kept.rejected) == ("a.wav", ((1, 2, "dog"),), ((5, 6, "dog"),))


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ("{pets: , farm: }", r"source farm should be at .*sources\.farm\.root=DIR"),
        ("{pets: {skip: dgo}}", r"source pets has no class called dgo.*dog"),
        ("{pets: {negatives: cow}}", "no class called cow"),
        ("{pets: {rename: 'cow:bull'}}", "no class called cow"),
        ("{pets: {rename: dog}}", r"sources\.pets\.rename=dog"),
        ("{pets: {weight: 0}}", r"sources\.pets\.weight=0"),
        ("{pets: {wieght: 2}}", r"sources\.pets\.wieght"),
        ("{pets: {role: negatives}}", "no source has labelled sounds"),
        ("{pets: , empty: {role: rooms}}", "source empty holds no audio files"),
        ("[pets]", "sources"),
    ],
)
def test_unusable_sources(sources, cause):
    touch(*PETS, "empty/notes.txt")
    with pytest.raises(InputError, match=cause):
        material(sources)


def test_a_key_changes_one_field_of_one_source():
    sources = recipe_with("{pets: {skip: cat}, farm: }", **{"sources.pets.weight": "2"}).sources
    assert [(name, each.skip, each.weight) for name, each in sources.items()] == [
        ("pets", ("cat",), 2),
        ("farm", (), 1),
    ]


def test_sources_return_from_a_runs_recipe_in_their_order():
    mine = recipe_with("{zoo: , '007': {root: 2024_01, rename: 'a:b, c:d', skip: 'no', weight: 0.5}}")
    for recipe in (mine, load_recipe("everyday")):
        write("recipe.yaml", recipe_text(recipe))
        assert (again := load_recipe("recipe.yaml")) == recipe and list(again.sources) == list(recipe.sources)


def windows_of(events, rejected=(), partial=False):
    """Each window of 5 s with its start."""
    events, rejected = (tuple(Event(*event) for event in part) for part in (events, rejected))
    found = timed_windows([Annotated("a.wav", Path("a.wav"), events, partial, rejected)], 5)
    assert all(clip.source.end - clip.source.start == pytest.approx(5) for clip, _ in found)
    return [(clip.source.start, window) for clip, window in found]


def test_a_window_holds_every_mark_that_it_overlaps_in_its_own_time():
    [(start, window)] = windows_of([(100, 101, "cat"), (101.5, 102, "dog")], [(100.5, 101, "dog")])
    assert 97 < start < 100
    in_recording = [[(first + start, last + start, label) for first, last, label in part] for part in window[2:4]]
    assert in_recording == [[(100, 101, "cat"), (101.5, 102, "dog")], [(100.5, 101, "dog")]]


@pytest.mark.parametrize("seed", range(5))
def test_windows_cover_every_event_and_each_holds_one(seed):
    rng = np.random.default_rng(seed)
    starts = np.append(rng.uniform(0, 300, 20), 0.2)
    events = [(start, start + rng.exponential(4), str(index)) for index, start in enumerate(starts)]
    windows = windows_of(events)
    for start, window in windows:
        inside = {(max(a - start, 0), min(b - start, 5), label) for a, b, label in events if a - 5 < start < b}
        assert start >= 0 and set(window.events) == inside != set()
    for moment in np.concatenate([np.linspace(first, last) for first, last, _ in events]):
        assert any(start <= moment <= start + 5 for start, _ in windows)


def test_a_stretch_without_an_end_gets_one_window():
    assert [window.rejected for _, window in windows_of([], [(0, np.inf, "cat")])] == [((0, 5, "cat"),)]


@pytest.mark.parametrize(("partial", "complete"), [(False, True), (True, False), (None, False)])
def test_a_window_is_complete_only_if_that_is_known(partial, complete):
    assert windows_of([(1, 2, "cat")], partial=partial)[0][1].complete is complete
