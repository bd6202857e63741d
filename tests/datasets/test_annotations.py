"""Raven, Audacity and DCASE files, and manifests with times."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled import listed, record, stretches, write

from audiograph import InputError
from audiograph.datasets.listing import clips_for_model, recordings_for_model
from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.inference.formats import FORMATS
from audiograph.inference.tally import Recording

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
EVENTS = ((2, 3.5, "barn owl"), (3, 4, "fox"))
AUDACITY = "2.000000\t3.500000\tbarn owl\n3.000000\t4.000000\tfox\n"


def raven(headings, *rows):
    lines = [
        f"{n}\tSpectrogram 1\t1\t{start}\t{end}\t0\t8000\t" + "\t".join(map(str, rest))
        for n, (start, end, *rest) in enumerate(rows, 1)
    ]
    return "\n".join([RAVEN + headings, *lines, ""])


def events(root=".", **keys):
    return {each.name: each.events for each in listed(root, **keys).recordings}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("night.Table.1.selections.txt", raven("Species", *EVENTS).replace("\n", "\r\n")),
        ("NIGHT.Table.1.selections.TXT", raven("Annotation\tNotes", *EVENTS, *EVENTS, (3, 4))),
        ("night.selections.txt", raven("Species\tAnnotation", *[(*event[:2], "", event[2]) for event in EVENTS])),
        (
            "night.BirdNET.selection.table.txt",
            raven("Common Name\tSpecies Code", (*EVENTS[0], "bo"), (*EVENTS[1], "f")),
        ),
        ("selections/survey.txt", raven("Begin Path\tLabel", *[(*e[:2], r"C:\card\night.wav", e[2]) for e in EVENTS])),
        ("night.txt", AUDACITY.replace("owl\n", "owl\n\\\t200.5\t4000.0\n")),
        ("night_label.txt", AUDACITY.replace(".", ",")),
        ("Label Track.txt", "\ufeff" + AUDACITY),
        ("labels/night.wav.labels.txt", "Second night\n\n" + AUDACITY + "\t\t\n"),
        ("night.ann", "onset offset label\n" + AUDACITY.replace("\t", "  ")),
        ("night.lab", AUDACITY.replace("\t", ",")),
        ("meta.txt", "night.wav\twood\t2\t3.5\tbarn owl\tm\tn1\nnight.wav\twood\t3\t4\tfox\tm\tn1\n"),
        ("night.csv", "event_label,onset,offset\nbarn owl,2,3.5\nfox,3,4\n"),
    ],
)
def test_every_format_gives_the_same_events_and_background(name, text):
    record("night.wav")
    write(name, text)
    listing = listed()
    assert [(each.name, each.events, each.partial) for each in listing.recordings] == [("night.wav", EVENTS, False)]
    assert stretches(listing) == [*EVENTS, (0, 2, "background"), (4, None, "background")]
    assert listing.classes == ("background", "barn owl", "fox") and len({clip.group for clip in listing.clips}) == 1
    assert listed(name).clips == listing.clips


@pytest.mark.parametrize("name", ["audacity", "raven"])
def test_what_predict_writes_is_read_back(name):
    record("card/north/1.wav", "card/south/1.wav")
    writer = FORMATS[name].writer(DecodeOptions(mode="events"), 1, 0, (0, 8000))
    for file, found in (("north/1.wav", EVENTS), ("south/1.wav", ())):
        writer.header(stream := io.StringIO())
        writer.write(stream, Recording(file, Path("card", file)), [Prediction(*event, 1) for event in found])
        write(f"found/{file}{FORMATS[name].per_recording}", stream.getvalue())
    assert events() == {"card/north/1.wav": EVENTS, "card/south/1.wav": ()}


def test_points_get_an_extent_and_short_gaps_are_no_clips():
    record("a.wav")
    write("a.txt", "0.2\t0.2\towl\n1.5\t8\tfox\n3\t3\towl\n8.5\t9.5\tfox\n")
    assert stretches(listed()) == [(0, 0.7, "owl"), (1.5, 8, "fox"), (2.5, 3.5, "owl"), (8.5, 9.5, "fox")]


def test_only_an_empty_annotation_makes_a_whole_recording_background(capsys):
    record("a.wav", "b.wav", "c.wav", "d.wav")
    write("a.txt", AUDACITY), write("b.txt", ""), write("c.Table.1.selections.txt", RAVEN), write("d.txt", "Windy.")
    listing = listed(background="quiet")
    assert [(clip.name, clip.labels) for clip in listing.clips[-2:]] == [("b.wav", ("quiet",)), ("c.wav", ("quiet",))]
    assert "left out 1 recording with no annotation file: d.wav" in capsys.readouterr().err
    partial = listed(partial=True)
    assert stretches(partial) == list(EVENTS) and all(each.partial for each in partial.recordings)


def test_one_raven_table_covers_a_sequence_of_files():
    record("a.wav", "b.wav", "c.wav")
    rows = (
        (2, 3, "a.wav", "a.wav", 2, "owl"),
        (14, 15.5, "b.wav", "b.wav", 4, "fox"),
        (19, 22, "b.wav", "c.wav", 9, "owl"),
    )
    write("all.txt", raven("Begin File\tEnd File\tFile Offset (s)\tSpecies", *rows))
    assert events() == {
        "a.wav": ((2, 3, "owl"),),
        "b.wav": ((4, 5.5, "fox"), (9, 10, "owl")),
        "c.wav": ((0, 2, "owl"),),
    }


def test_a_sequence_without_offsets_is_refused_unless_its_times_start_anew():
    record("a.wav", "b.wav")
    write("all.txt", raven("Begin File\tSpecies", (2, 3, "a.wav", "owl"), (14, 15, "b.wav", "fox")))
    with pytest.raises(InputError, match="add the measurement File Offset"):
        listed()
    assert events(columns="file_offset:Begin Time (s)")["b.wav"] == ((14, 15, "fox"),)
    write("all.txt", raven("Begin File\tSpecies", (2, 3, "a.wav", "owl"), (4, 5, "b.wav", "fox")))
    assert events()["b.wav"] == ((4, 5, "fox"),)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", AUDACITY + "5.O\t6\tfox\n", "a.txt, line 3: expected a start"),
        ("a.txt", AUDACITY + "5\t6\t\n", "line 3: the label is empty"),
        ("a.txt", "6\t5\tfox\n", "should come after start"),
        ("a.txt", "#DIV/0!\t1\tfox\n" + AUDACITY, "a.txt, line 1: expected a start"),
        ("a.txt", "\t1\tfox\n" + AUDACITY, "a.txt, line 1: expected a start"),
        ("a.csv", "t0,t1,who\n1,2,fox\n", "name its columns with data.columns"),
        ("a.txt", "1\t2\t0.9\tfox\n", "could be 0.9 or fox"),
        ("a.ann", "fox at two\n", "neither a header"),
        ("a.2.txt", AUDACITY, "not named after any recording"),
        ("a.txt", raven("Who", (1, 2, "fox")), "no label column"),
        ("a.txt", raven("Species\tAnnotation", (1, 2, "fox", "far"), (3, 4, "fox", "near")), "Species or Annotation"),
        ("x.txt", raven("File Offset (s)\tSpecies", (1, 2, 1, "fox")), "not named after"),
        ("a.txt", raven("File Offset (s)\tSpecies", (1, 2, 1, "fox"), (13, 14, 3, "fox")), "covers several files"),
        ("x.txt", raven("Begin Path\tSpecies", (1, 2, "/x/a.wav", "fox"), (1, 2, "/y/a.wav", "fox")), "there is only"),
        ("b.wav.labels.txt", "1\t2\tdog\n", "named as predictions are"),
        ("labels.csv", "file,label\na.wav,dog\n", "data.kind=annotations"),
    ],
)
def test_faulty_annotations_name_the_cause(name, text, cause):
    record("a.wav", "b.wav")
    write("b.txt", AUDACITY), write(name, text)
    with pytest.raises(InputError, match=cause):
        listed()


def test_a_stray_annotation_does_not_replace_class_folders():
    record("owl/1.wav", "owl/2.wav", "fox/1.wav")
    write("owl/1.txt", "1\t2\tcall\n")
    with pytest.raises(InputError, match=r"data\.kind=classes or data\.kind=annotations"):
        listed()
    assert listed(kind="classes").classes == ("fox", "owl")
    assert listed(kind="annotations").classes == ("background", "call")


def test_a_manifest_with_times_adds_background_only_when_told():
    record("a.wav", "b.wav")
    write("m.csv", "file,label,start,end,fold\na.wav,owl,2,3,1\nb.wav,fox,,,2\n")
    listing = listed()
    assert [(each.events, each.partial) for each in listing.recordings] == [(((2, 3, "owl"),), None)]
    assert stretches(listing) == [(2, 3, "owl"), (0, None, "fox")]
    whole = listed(partial=False)
    assert stretches(whole)[2:] == [(0, 2, "background"), (3, None, "background")]
    assert [clip.fold for clip in whole.clips] == [1, 2, 1, 1]


def test_an_absent_row_rejects_a_label_and_is_no_clip():
    record("card/a.wav", "card/b.wav", "card/c.wav")
    rows = [f"{Path('card/a.wav').absolute()},1,2,owl,present,0.9", "../card/a.wav,4,5,dog,absent,0.6"]
    rows += ["../card/b.wav,,,owl,absent,0.7", "../card/c.wav,,,fox,present,0.7"]
    write("out/review.csv", "\n".join(["file,start,end,label,verdict,confidence", *rows]))
    listing = listed("out/review.csv", partial=False)
    assert stretches(listing) == [(1, 2, "owl"), (0, None, "fox")] and listing.classes == ("fox", "owl")
    assert [(each.events, each.rejected, each.partial) for each in listing.recordings] == [
        (((1, 2, "owl"),), ((4, 5, "dog"),), True),
        ((), ((0, 10, "owl"),), True),
    ]
    for row, cause in (("1,2,owl,absent", "both present and absent"), ("6,7,owl,", "should be present or absent")):
        write("m.csv", f"file,start,end,label,verdict\ncard/a.wav,1,2,owl,present\ncard/a.wav,{row}\n")
        with pytest.raises(InputError, match=cause):
            listed("m.csv")


def test_clips_and_recordings_are_chosen_and_spelled_for_a_model():
    record("a.wav", "b.wav")
    rows = (
        "a.wav,barn owl,2,3,1,present\na.wav,cat,4,5,1,absent\na.wav,background,6,7,1,present\nb.wav,fox,1,2,2,present"
    )
    write("m.csv", f"file,label,start,end,fold,verdict\n{rows}")
    listing = listed(partial=False)
    [chosen] = recordings_for_model(listing, ["Barn_Owl"], [1])
    assert (chosen.name, chosen.events, chosen.rejected) == ("a.wav", ((2, 3, "Barn_Owl"),), ())
    assert [clip.labels for clip in clips_for_model(listing, ["Fox"], [2])] == [("Fox",)]
    assert len(clips_for_model(listing, ["Fox", "Background"], [2])) == 3
    with pytest.raises(InputError, match="no class called fox"):
        recordings_for_model(listing, ["Barn_Owl"], None)


def test_real_annotation_files_are_read_whole(real_data):
    samples = [path for path in (real_data / "annotations").glob("*") if path.suffix in (".txt", ".ann")]
    if not samples:
        pytest.skip("the test data has no annotations folder")
    for path in samples:
        record(f"{path.name}/{path.name.split('.')[0].removesuffix('_label')}.wav")
        shutil.copy(path, path.name)
        rows = [line.split("\t") for line in path.read_text().splitlines() if line[:1].isdigit()]
        starts = [float(row[3 if "selections" in path.name else 0]) for row in rows]
        [found] = events(path.name).values()
        assert np.allclose([event.start for event in found], sorted(starts)) and len(found) == len(rows)
