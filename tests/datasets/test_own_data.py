"""Class folders, manifests as spreadsheets save them, and folds."""

from pathlib import Path

import numpy as np
import pytest
from labelled import listed, touch

from audiograph import InputError
from audiograph.datasets.folds import grouped_splits, random_splits

CLEAN = "file,label,fold,start,end\na.wav,dog,1,0.5,2\nsub/b.wav,Möwe,2,,\nc d.wav,dog,2,61,62.25\n"


def manifest(text):
    touch("a.wav", "sub/b.wav", "c d.wav")
    Path("m.csv").write_text(text, encoding="utf-8", newline="")
    return [(clip.source, clip.labels, clip.fold) for clip in listed("m.csv").clips]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("0.5", "0,5").replace("62.25", "62,25"),
        CLEAN.replace(",", "\t").replace("0.5", "5E-01"),
        CLEAN.replace(",", " , "),
        "sep=,\nSurvey, spring\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("file,label,fold,start,end", "File Name,Class,FOLD,Start (s),End Time (s)"),
        CLEAN.replace("dog,2", "DOG ,2.0").replace("sub/", "sub\\").replace("ö", "o\u0308"),
        CLEAN.replace("61,62.25", "1:01,0:01:02.25").replace("a.wav", '"A.WAV"').replace("sub/b.wav", "b"),
        CLEAN.replace("\n", ",,\n"),
    ],
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(text):
    clean = manifest(CLEAN)
    assert [(source.start, source.end, labels, fold) for source, labels, fold in clean] == [
        (0.5, 2, ("dog",), 1),
        (0, None, ("Möwe",), 2),
        (61, 62.25, ("dog",), 2),
    ]
    assert manifest(text) == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("label", "thing", "no header row with the columns file and label"),
        ("a.wav", "x.wav", "line 2: x.wav does not exist"),
        ("dog,1", ",1", "line 2: the label is empty"),
        ("dog,1", "dog,", "line 2: fold should be a whole number"),
        ("0.5", "soon", "line 2: start should be seconds"),
        ("0.5", "3", "should come after start"),
        ("0.5", '"1,234"', "ambiguous"),
        ("0.5", "0,5", "more cells than the header"),
        ("fold", "label", "two columns called label"),
    ],
)
def test_a_faulty_manifest_names_the_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        manifest(CLEAN.replace(old, new))


def test_a_manifest_in_another_encoding_says_how_to_save_it():
    Path("m.csv").write_text(CLEAN, encoding="cp1252")
    with pytest.raises(InputError, match="CSV UTF-8"):
        listed()


def test_several_labels_per_clip():
    text = 'file,label\na.wav,dog; rain\nc d.wav,"dog, rain"\nsub/b.wav,"Cry, baby"\nsub/b.wav,dog\n'
    assert [labels for _, labels, _ in manifest(text)] == [("dog", "rain"), ("dog", "rain"), ("Cry, baby", "dog")]


def test_urbansound8k_times_refer_to_the_uncut_recording():
    touch("audio/fold5/100032-3-0-0.wav", "metadata/UrbanSound8K.csv")
    Path("metadata/UrbanSound8K.csv").write_text(
        "slice_file_name,fsID,start,end,salience,fold,classID,class\n100032-3-0-0.wav,100032,58.5,62.5,1,5,3,dog_bark\n"
    )
    [clip] = listed().clips
    assert (clip.labels, clip.fold, clip.group, clip.source.start, clip.source.end) == (
        ("dog_bark",),
        5,
        "100032",
        0,
        None,
    )


def test_class_folders_group_subfolders_and_named_pieces():
    touch("犬/mon/1.wav", "犬/mon/2.wav", "犬/tue/1.wav", "cat/all/1.wav", "cat/all/2.wav")
    touch("owl/barn_part1.wav", "owl/barn_part2.wav", "owl/owl_1.wav", "owl/owl_2.wav")
    Path("predictions.csv").write_text("file,label,confidence\n")
    clips, classes, _ = listed()
    assert classes == ("cat", "owl", "犬")
    assert [len({clip.group for clip in clips if name in clip.labels}) for name in classes] == [2, 3, 2]


def test_a_recording_outside_the_class_folders_is_named():
    touch("dog/1.wav", "stray.wav")
    with pytest.raises(InputError, match=r"stray\.wav lies outside"):
        listed()


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    group_labels = np.repeat([0, 1, 2], [60, 10, 2])
    groups = np.repeat(np.arange(72), rng.integers(1, 4, 72))
    targets = np.eye(3, dtype=bool)[group_labels[groups]]
    splits = grouped_splits(targets, list(map(str, groups)), "abc", 5)
    assert sorted(np.concatenate([split.test for split in splits.values()])) == list(range(len(groups)))
    for split in splits.values():
        assert not set(groups[split.train]) & set(groups[split.test]) and targets[split.train].any(0).all()
        assert np.abs(targets[split.test].sum(0) - targets.sum(0) / 5).max() < 3


def test_a_class_from_one_recording_always_trains_and_is_never_tested():
    splits = grouped_splits(np.eye(2, dtype=bool)[[0, 0, 0, 1, 1]], list("abccc"), ["dog", "owl"], 5)
    assert sorted(list(split.test) for split in splits.values()) == [[0], [1]] and list(splits) == [1, 2]
    assert all({2, 3, 4} < set(split.train) and len(split.train) == 4 for split in splits.values())


def test_one_recording_gives_no_splits_and_a_class_without_clips_is_named():
    assert grouped_splits(np.eye(2, dtype=bool), ["a", "a"], ["dog", "owl"], 5) == {}
    with pytest.raises(InputError, match=r"class owl \(0\)"):
        grouped_splits(np.eye(2, dtype=bool)[[0, 0]], ["a", "b"], ["dog", "owl"], 5)


def test_random_splits_are_80_10_10_and_differ():
    splits = random_splits(np.eye(6, dtype=bool).repeat(100, 0), "abcdef", 10)
    assert list(splits) == list(range(1, 11)) and len({tuple(split.test) for split in splits.values()}) == 10
    assert list(map(len, splits[1])) == [480, 60, 60] and len(set(np.concatenate(splits[1]))) == 600
