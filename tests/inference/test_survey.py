"""From a recorder's card to times, snippets, one Raven table and a summary."""

import csv
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import call, hiss, read_csv, refusal, write_audio

from audiograph.audio.reading import Source
from audiograph.config.lookup import load_recipe
from audiograph.datasets.demo import synthesise
from audiograph.datasets.listing import list_clips
from audiograph.inference import folder_job, snippets
from audiograph.inference.clock import clock_text, start_time
from audiograph.inference.decision import DecodeOptions, Prediction
from audiograph.inference.tally import Recording, Tally
from audiograph.reports.survey import survey_page
from audiograph.runtime.errors import AudioError

NORTH, QUIET, SOUTH = "north/20240501_235954.WAV", "north/20240502_050000.WAV", "south/20240501_235954.WAV"


def scene(*names):
    """A sound every 6 s from second 2 on."""
    return np.concatenate([part for name in names for part in (hiss(2), synthesise(name, 99), hiss(2))])


@pytest.fixture
def predict(checkpoint):
    write_audio(f"card/{NORTH}", scene("siren", "knocks"))
    write_audio(f"card/{QUIET}", hiss(3))
    write_audio(f"card/{SOUTH}", np.column_stack([scene("siren")] * 2), rate=44100, subtype="PCM_24")
    write_audio("card/undated.flac", scene("knocks"))
    return lambda *arguments: call("predict", f"checkpoint={checkpoint}", "input=card", "mode=events", *arguments)


def with_chunk(path, name, content, first=False):
    data = write_audio(path, hiss(0.5)).read_bytes()
    chunk = name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
    body = data[8:36] + chunk + data[36:] if first else data[8:] + chunk
    Path(path).write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return Path(path)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("20240501_053000.WAV", "2024-05-01T05:30:12.400"),
        ("24F319055FDF2F5B_20240501_053000T.WAV", "2024-05-01T05:30:12.400"),
        ("20240501_053000_250.WAV", "2024-05-01T05:30:12.650"),
        ("S4A01234_20241231_235950.wav", "2025-01-01T00:00:02.400"),
        ("POND_0+1_20240501$053000.flac", "2024-05-01T05:30:12.400"),
        *((name, "") for name in ("garden.wav", "20241301_053000.wav", "19700101_000000.WAV", "120240501_053000.wav")),
        *((name, "") for name in ("20240501_053000_part2.wav", "20240501_053000-20240501_063000.wav", "20240501.wav")),
    ],
)
def test_times_in_names(name, time):
    assert clock_text(start_time(write_audio(name, hiss(0.1))), 12.4) == time


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("2023-07-04T21:15:00", "2023-07-04T21:15:00.000"),
        ("2023-07-04T21:15:00.25Z", "2023-07-04T21:15:00.250+00:00"),
        ("2023-07-04 21:15:00-4:00", "2023-07-04T21:15:00.000-04:00"),
        ("2023-07-04", "2024-05-01T05:30:00.000"),
    ],
)
def test_guano_comes_before_the_name(stamp, time, first):
    text = f"GUANO|Version: 1.0\r\nWA|Timestamp: 2001-01-01T00:00:00\r\nTimestamp:{stamp}\r\nNote: café"
    assert clock_text(start_time(with_chunk("20240501_053000.wav", b"guan", text.encode(), first)), 0) == time


@pytest.mark.parametrize(
    ("name", "zone", "time"),
    [
        ("5E8B7E88.WAV", "UTC", "2020-04-06T19:10:00.000+00:00"),
        ("20200406_191000.WAV", "UTC-3:30", "2020-04-06T19:10:00.000-03:30"),
        ("20200406_192000.WAV", "UTC+1", "2020-04-06T19:20:00.000"),
    ],
)
def test_audiomoths_comment(name, zone, time):
    comment = f"Recorded at 19:10:00 06/04/2020 ({zone}) by AudioMoth 0FE081F80FE081F0".encode().ljust(128, b"\0")
    path = with_chunk(name, b"LIST", b"INFOICMT" + struct.pack("<I", 128) + comment, first=True)
    assert clock_text(start_time(path), 0) == time


def test_the_clock_adds_a_column_and_names_a_file_with_no_time(predict):
    finished = predict("clock=true")
    assert finished.out.startswith("file,start,end,label,confidence,time\n") and finished.status == 0
    starts = [float(row["start"]) for row in finished.rows]
    assert [row["time"] for row in finished.rows] == [
        f"2024-05-01T23:59:{54 + starts[0]:06.3f}",
        f"2024-05-02T00:00:{starts[1] - 6:06.3f}",
        f"2024-05-01T23:59:{54 + starts[2]:06.3f}",
        "",
    ]
    assert finished.err.count("no time") == 1 and "header of undated.flac" in finished.err


def test_classes_and_thresholds_by_class(predict):
    def labels(*arguments):
        return [row["label"] for row in predict(*arguments).rows]

    assert labels() == labels("threshold=hum:1") == ["siren", "knocks", "siren", "knocks"]
    assert labels("classes=Siren,hum") == labels("threshold=knocks:1") == ["siren"] * 2
    assert labels("threshold=knocks:0.3,1") == ["knocks"] * 2
    assert labels("mode=clips", "classes=knocks") == ["knocks", "", "", "knocks"]
    assert "did you mean siren?" in predict("classes=sirens").err


def test_snippets_are_the_original_samples_and_train_as_class_folders(predict, checkpoint):
    rows = call("predict", f"checkpoint={checkpoint}", "input=card", "snippets=cut").rows
    assert rows == predict().rows and len(list(Path("cut").glob("*/*"))) == len(rows) == 4
    for row in rows:
        start, end, source = float(row["start"]), float(row["end"]), Path("card", row["file"])
        name = f"{row['file'].rpartition('.')[0].replace('/', '_')}_part{round(start * 1000):08}.wav"
        (whole, rate), (part, own_rate) = soundfile.read(source), soundfile.read(Path("cut", row["label"], name))
        assert own_rate == rate and np.array_equal(part, whole[round(start * rate) : round(end * rate)])
    listing = list_clips(load_recipe("folder", {"data.root": "cut"}).data)
    assert (sorted(listing.classes), len({clip.group for clip in listing.clips})) == (["knocks", "siren"], 3)


def test_snippets_replace_nothing_unasked(predict):
    predict("snippets=cut")
    edited, notes = next(Path("cut/siren").iterdir()), Path("cut/siren/notes.txt")
    whole = edited.read_bytes()
    for path in (edited, notes):
        path.write_text("mine")
    assert "already exists" in predict("snippets=cut").err and edited.read_text() == "mine"
    Path("a.csv.partial").touch()
    assert "already exists" in predict("snippets=cut", "out=a.csv").err and edited.read_text() == "mine"
    assert predict("snippets=cut", "overwrite=true").status == 0
    assert (edited.read_bytes(), notes.read_text()) == (whole, "mine")
    assert "lies within input" in predict("snippets=card/cut").err


def test_a_killed_run_continues_over_its_own_snippets(predict, monkeypatch):
    write_audio("card/a.wav", scene("siren"), subtype="FLOAT")
    with monkeypatch.context() as patch:
        patch.setattr(folder_job.Journal, "checksum", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert predict("snippets=cut", "out=a.csv").status == 130 and len(list(Path("cut").glob("*/*"))) == 1
    assert predict("snippets=cut", "out=a.csv").status == 0
    assert len(list(Path("cut").glob("*/*"))) == len(read_csv("a.csv")) == 5


def test_a_file_that_fails_while_it_is_cut_leaves_no_snippet_and_shifts_no_row(predict, monkeypatch):
    write, whole = snippets.write_stretch, predict().rows

    def failing(path, source):
        if source.start > 6:
            raise AudioError("changed while it was read")
        write(path, source)

    monkeypatch.setattr(snippets, "write_stretch", failing)
    write_audio(f"card/{NORTH}", scene("siren", "knocks", "siren", "hum"))
    finished = predict("snippets=cut")
    assert (finished.status, finished.rows, len(list(Path("cut").glob("*/*")))) == (1, whole[2:], 2)


def test_a_long_snippet_is_cut_in_blocks(monkeypatch):
    monkeypatch.setattr(snippets, "HELD_SECONDS", 0.5)
    source = write_audio("a.wav", np.linspace(-1, 1, 64000))
    snippets.write_stretch(Path("b.wav"), Source(source, start=0.25, end=4))
    assert np.array_equal(soundfile.read("b.wav")[0], soundfile.read(source)[0][4000:])


def test_any_class_gets_a_safe_folder_of_its_own():
    classes = ["dog", "../up", "a/b", "a_b", "..", ".hidden", "NUL", "Cat", "cat", "鸟" * 200, "x\ny", "__MACOSX"]
    names = snippets.safe_names({name: name for name in classes})
    assert names["dog"] == "dog" and len({name.lower() for name in names.values()}) == len(classes)
    for name in names.values():
        assert re.fullmatch(r"[^./\\\n][^/\\\n]*", name) and name not in ("NUL", "__MACOSX")
        Path(name).mkdir()


def test_one_raven_table_runs_on_over_the_folder_and_is_read_back(predict):
    events = predict().rows
    assert predict("format=raven", "out=card/all.txt").status == 0
    with Path("card/all.txt").open() as file:
        table = list(csv.DictReader(file, delimiter="\t"))
    assert [row["Selection"] for row in table] == ["1", "2", "3", "4"]
    for row, event, earlier in zip(table, events, (0, 0, 15, 21), strict=True):
        assert (row["Begin Path"], row["File Offset (s)"]) == (str(Path.cwd() / "card" / event["file"]), event["start"])
        times = [float(row[f"{edge} Time (s)"]) - earlier for edge in ("Begin", "End")]
        assert times == pytest.approx([float(event["start"]), float(event["end"])])
    shutil.move("card", "moved")
    listing = list_clips(load_recipe("folder", {"data.root": "moved"}).data)
    assert [(each.name, *event) for each in listing.recordings for event in each.events] == [
        (row["file"], pytest.approx(float(row["start"])), pytest.approx(float(row["end"])), row["label"])
        for row in events
    ]


def table_of(page, name):
    rows = re.findall(r"<tr>(.*?)</tr>", re.search(f'id="{name}">(.*?)</table>', page, re.S)[1], re.S)
    cells = ([re.sub("<[^>]*>", "", cell) for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row)] for row in rows)
    return {first: rest for first, *rest in cells}


def test_the_summary_counts_by_class_hour_and_day(predict):
    Path("card/<b>.wav").touch()
    assert predict("summary=a.html").status == 1
    page = Path("a.html").read_text()
    assert table_of(page, "classes")["knocks"][:2] == ["2", f"{2 * 3600 / 27:.0f}"]
    hours, days = table_of(page, "hours"), table_of(page, "days")
    assert [[hours[name][hour] for hour in (0, 1, 5, 23)] for name in ("siren", "knocks")] == [
        ["0", "", "0", "2"],
        ["1", "", "0", "0"],
    ]
    assert (days["Day"][1:], days["2024-05-01"][1:], days["2024-05-02"][1:]) == (
        ["siren", "knocks"],
        ["2", "0"],
        ["0", "1"],
    )
    assert "<li>undated.flac" in page and "<li>&lt;b&gt;.wav: is an empty file" in page
    assert "already exists" in refusal("predict", "input=card", "summary=a.html")


def test_hours_recorded_are_split_at_the_hour_and_at_midnight():
    tally, path = Tally(lambda row: [row.label]), write_audio("20240501_224500.wav", hiss(0.1))
    recording = Recording(path.name, path, start_time(path), 1.75 * 3600)
    list(tally.counted(recording, [Prediction(5000, 5001, "<i>owl", 1)]))
    tally.add(recording)
    page = survey_page(tally, Path(), Path("model"), DecodeOptions(mode="events"))
    assert [table_of(page, "hours")["Hours recorded"][hour] for hour in (21, 22, 23, 0)] == ["0", "0.25", "1", "0.5"]
    assert [table_of(page, "days")[f"2024-05-0{day}"] for day in (1, 2)] == [["1.25", "0"], ["0.5", "1"]]
    assert "<i>" not in page
