"""Tables that could be misread are read as they are meant, or refused with the cause."""

from pathlib import Path

import pytest
import yaml
from labelled import listed, stretches, touch, write

from audiograph import InputError
from audiograph.config.keys import flatten, validate
from audiograph.config.lookup import load_recipe, recipe_text
from audiograph.config.recipe import Recipe

CLASS_FOLDERS = "owl/1.wav", "owl/2.wav", "fox/3.wav"


def read(text, **keys):
    touch("a.wav", "b.wav")
    write("m.csv", text)
    return stretches(listed(**keys))


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("onset_s,offset_s", "12.5,15.5"),
        ("start_seconds,end_seconds", "12.5,15.5"),
        ("start,stop", "12.5,15.5"),
        ("start,duration", "12.5,3"),
        ("offset,duration", "12.5,3"),
        ("offset,end", "12.5,15.5"),
        ("onset,offset,duration", "12.5,15.5,600"),
        ("Start [ms],Length (ms)", "12500,3000"),
        ("Begin Time [s],End Time [s],latitude", "12.5,15.5,51.2"),
    ],
)
def test_time_columns_are_used(headings, cells):
    assert read(f"file,label,{headings}\na.wav,owl,{cells}\n") == [(12.5, 15.5, "owl")]


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        ("3,125;4,5", (3.125, 4.5)),
        ("1.234,5;1 236,25", (1234.5, 1236.25)),
        ("1,234.5;1,236.25", (1234.5, 1236.25)),
        ("-0.000;１．５", (0, 1.5)),
        ("NA;NA", (0, None)),
    ],
)
def test_numbers_are_read_as_their_table_spells_them(rows, times):
    assert read(f"file;label;start;end\na.wav;owl;{rows}\n") == [(*times, "owl")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label,p,q\na.wav,owl,1,2\na.wav,fox,3,4", "under p, q may be times.*data.columns=start:p,end:q"),
        ("file,label,start_sample,end_sample\na.wav,owl,1,2", "start_sample, end_sample may be times"),
        ("file,label,start,until\na.wav,owl,1,2", "data.columns=end:until"),
        ("file,label,start\na.wav,owl,1\na.wav,fox,3", "no ends"),
        ("file,label,offset\na.wav,owl,1", "a start or an end"),
        ("file,label,begin,onset,end\na.wav,owl,1,2,3", "begin or onset"),
        ("file,class,species\na.wav,bird,owl\nb.wav,bird,tit", "class or species"),
        ("file,label,start,end\na.wav,owl,NaN,2", "start should be seconds"),
        ("file;label;start;end\na.wav;owl;0,5;1.234", "1.234 is ambiguous"),
        ('file,label\na.wav,"owl, fox"\nb.wav,owl', "one label or several"),
        ('file,label,note\na.wav,owl,"far\nb.wav,fox,near\n', 'line 2: a cell opens with "'),
        ('file,label,note\na.wav,owl,\na.wav,tit,"far\nb,fox\n', 'line 3: a cell opens with "'),
        ('file,label,note\na.wav,owl,"\nb.wav,fox,"\n', 'line 2: a cell opens with "'),
        ('file, label, note\na.wav, owl, "far\nb.wav, fox, 5"\n', 'line 2: a cell opens with "'),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_harmless_notes_and_numbers_are_no_obstacle():
    text = 'id,file,label,duration,note\n1,a.wav,owl,9,"cold, wet,\nwindy, dark"\n2,a.wav,fox,9,"Big" one\n'
    assert read(text) == [(0, None, "fox", "owl")]


def test_data_columns_maps_headings_and_says_what_was_understood(capsys):
    text = "Recording,Bird,t0,t1,depth\na.wav,owl,1,2,7\na.wav,fox,3,4,7\n"
    assert read(text, columns="file:Recording,label:bird,start:t0,end:t1") == [(1, 2, "owl"), (3, 4, "fox")]
    assert capsys.readouterr().err.splitlines() == [
        f"read {Path.cwd()} as a manifest",
        "columns of m.csv: file = Recording, label = Bird, start = t0, end = t1; not used: depth",
        "left out 1 recording not listed: b.wav",
        "2 clips in 1 group; 2 classes: fox (1), owl (1)",
        "2 events in 1 recording",
    ]
    assert read(text, columns="file:Recording,label:Bird,start:") == [(0, None, "fox", "owl")]
    with pytest.raises(InputError, match="has no column t2"):
        read(text, columns="file:Recording,label:Bird,start:t2")


def test_the_new_keys_survive_a_recipe_file():
    recipe = load_recipe(
        "folder", {"data.columns": "file:My file,end:", "data.label": r"(\w+)-", "data.partial": "true"}
    )
    stored = validate(Recipe, flatten(yaml.safe_load(recipe_text(recipe))))
    assert {stored} == {recipe} and stored.data.headings == {"file": "My file", "end": ""}
    with pytest.raises(InputError, match="should be COLUMN:HEADING"):
        load_recipe("folder", {"data.columns": "strat:t0"})


def test_dcase_tables():
    scenes = "filename\tscene_label\tidentifier\na.wav\tpark\toslo-1\nb.wav\tbus\toslo-1\n"
    assert read(scenes) == [(0, None, "park"), (0, None, "bus")] and listed().clips[1].group == "oslo-1"
    strong = "filename\tscene_label\tonset\toffset\tevent_label\na.wav\tpark\t1\t2\tDog\nb.wav\tpark\t\t\t\n"
    assert read(strong) == [(1, 2, "Dog"), (0, None, "background")]
    assert read("filename\tevent_labels\na.wav\tDog,Speech\nb.wav\t\"['Cat', 'Dog']\"") == [
        (0, None, "Dog", "Speech"),
        (0, None, "Cat", "Dog"),
    ]


@pytest.mark.parametrize("root", [".", "FSD50K.ground_truth", "FSD50K.ground_truth/dev.csv"])
def test_fsd50k_lists_labels_with_commas_and_names_without_a_suffix(root):
    touch("FSD50K.dev_audio/64760.wav", "FSD50K.dev_audio/16399.wav")
    write("FSD50K.ground_truth/dev.csv", 'fname,labels\n64760,"Bark,Dog,Animal"\nFSD50K.dev_audio/16399,"Cat,Animal"\n')
    assert [clip.labels for clip in listed(root).clips] == [("Animal", "Bark", "Dog"), ("Animal", "Cat")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("fixed.csv", b"file,label,confidence\nowl/1.wav,tit,0.9\n", "fixed.csv looks like predictions"),
        ("list.txt", "file\tlabel\r\nowl/1.wav\ttit\r\n".encode("utf-16"), "list.txt is not UTF-8"),
        ("birds.csv", b"Recording,Bird\nowl/1.wav,tit\n", "birds.csv may hold the labels.*data.columns"),
        ("all.tsv", b"owl/1.wav\ttit\n", "all.tsv may hold the labels"),
        ("owl/list.csv", b"file,label\n1.wav,tit\n", "list.csv may hold the labels; give it as data.root"),
        ("labels.xlsx", b"PK", "labels.xlsx may hold the labels"),
        ("labels/first.txt", b"1\t2\ttit\n", "first.txt is not named after any recording"),
    ],
)
def test_a_table_of_labels_never_gives_way_to_the_folders_beside_it(name, content, cause):
    touch(*CLASS_FOLDERS, name)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        listed()
    assert listed(kind="classes").classes == ("fox", "owl")


def test_corrected_predictions_and_text_files_are_manifests():
    touch(*CLASS_FOLDERS)
    write("list.txt", "file\tlabel\nowl/1.wav\ttit\n")
    assert listed().classes == ("tit",)
    write("fixed.csv", "file,label,confidence\nowl/1.wav,jay,0.9\n")
    assert listed("fixed.csv").classes == ("jay",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.csv", "site,profile,species seen\n1,wood,owl\n"),
        ("where.csv", "file,site,latitude,animal\nowl/1.wav,wood,51.2,Owl\n"),
        ("README.txt", "The table has these columns:\nfile, label\nand more.\n"),
        ("SMA1_Summary.txt", "DATE,TIME,LAT,NS\n2024-May-01,05:30:00,42.1,N\n"),
        ("owl/1.txt", "Windy, and far away.\n12 14 degrees\n"),
    ],
)
def test_notes_beside_class_folders_are_named_and_left(name, text, capsys):
    touch(*CLASS_FOLDERS, "owl/nest.jpg")
    write(name, text)
    assert listed().classes == ("fox", "owl")
    assert f"not read as labels: {name}\npassed over 1 other file (1 .jpg)" in capsys.readouterr().err


def test_folders_named_for_splits_are_not_classes():
    touch("train/owl/1.wav", "test/owl/2.wav")
    with pytest.raises(InputError, match="look like splits"):
        listed()


def test_grouping_rules_combine():
    touch(
        "fox/monday/a_part1.wav", "fox/monday/c.wav", "fox/friday/a_part2.wav", "fox/friday/d.wav", "fox/sunday/e.wav"
    )
    assert [clip.group == "fox/friday" for clip in listed().clips] == [True] * 4 + [False]
    write("m.csv", "file,label,group\na_part1,fox,x\nc,fox,x\na_part2,fox,y\nd,fox,y\ne,fox,z\n")
    assert [clip.group for clip in listed().clips] == list("xxxxz")


def test_labels_come_from_file_names_by_a_pattern():
    touch("Barn owl-1.wav", "barn_owl-2.flac", "fox-7_part1.wav", "fox-7_part2.wav")
    clips, classes, _ = listed(label=r"(.+)-\d")
    assert classes == ("Barn owl", "fox") and len({clip.group for clip in clips}) == 3
    with pytest.raises(InputError, match=r"finds no label in the name of .*fox-7_part1"):
        listed(label=r"(.+)-\d$")
    with pytest.raises(InputError, match=r"give data\.label=PATTERN"):
        listed()
