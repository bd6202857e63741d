import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import call, hiss, refusal, write_audio

from audiograph.datasets.clips import Event
from audiograph.datasets.demo import synthesise
from audiograph.evaluation.events import tally_events
from audiograph.reports.scorecard import draw_scorecard

SOUNDS = ("siren", "hum", "siren", "knocks")


@pytest.fixture
def samples():
    samples = np.concatenate([part for seed, name in enumerate(SOUNDS) for part in (hiss(3), synthesise(name, seed))])
    write_audio("data/night.wav", samples)
    return samples


@pytest.fixture
def heard(samples, checkpoint):
    """What the model detects, so that the tests know which marks it will find."""
    events = predicted(checkpoint)
    assert [event.label for event in events] == list(SOUNDS)
    return events


def predicted(checkpoint, *keys):
    rows = call("predict", "input=data/night.wav", f"checkpoint={checkpoint}", "mode=events", *keys).rows
    return [Event(float(row["start"]), float(row["end"]), row["label"]) for row in rows]


def annotate(events):
    Path("data/night.txt").write_text("".join(f"{start}\t{end}\t{label}\n" for start, end, label in events))


def evaluated(checkpoint, *keys, status=0):
    finished = call("evaluate", "data.root=data", f"checkpoint={checkpoint}", *keys)
    assert finished.status == status, finished.err
    return json.loads(finished.out), finished.err


@pytest.mark.parametrize("model", ["checkpoint", "detector"])
def test_the_events_are_those_of_predict(samples, model, request):
    checkpoint, keys = request.getfixturevalue(model), ["hop=0.5", "channel=2", "classes=siren,hum,knocks"]
    write_audio("data/night.wav", np.column_stack([samples[::-1], samples]))
    annotate(truth := [Event(5 * index + 3.3, 5 * index + 5, name) for index, name in enumerate(SOUNDS)])
    detection = evaluated(checkpoint, "mode=events", "threshold=hum:0.1,0.05", *keys)[0]["detection"]
    tallies = [
        tally_events(predicted(checkpoint, f"threshold={threshold}", *keys), truth, sorted(set(SOUNDS)), 20).figures()
        for threshold in ("hum:0.1,0.05", 0.05, 0.9)
    ]
    assert detection["detected"] and {key: detection[key] for key in tallies[0]} == pytest.approx(tallies[0], abs=0.01)
    curve = dict(zip(detection["curves"]["threshold"], detection["curves"]["f1"], strict=True))
    assert [curve[0.05], curve[0.9]] == pytest.approx([tallies[1]["f1"], tallies[2]["f1"]], abs=1e-4)


def test_timed_data_is_scored_by_event_first_and_keeps_its_accuracy(checkpoint, heard):
    annotate(event._replace(start=event.start - 0.8 * (index > 0)) for index, event in enumerate(heard))
    figures, said = evaluated(checkpoint)
    assert (figures["accuracy"], figures["detection"]["recall"]) == (1, 0.25)
    assert said.index("event F1 25.0%") < said.index("accuracy 100.0%")
    assert evaluated(checkpoint, "mode=events", "collar=1")[0]["detection"]["f1"] == 1
    assert "detection" not in evaluated(checkpoint, "mode=clips")[0]


def test_classes_that_nobody_marked_are_not_false_alarms_unless_asked_for(checkpoint, heard):
    annotate(heard[::2])
    figures, said = evaluated(checkpoint, "mode=events")
    assert (figures["detection"]["f1"], figures["detection"]["unscored"]) == (1, {"hum": 1, "knocks": 1})
    assert "not scored" in said
    annotate([*heard[::2], Event(0, 1, "owl")])
    assert "no class called owl" in refusal("evaluate", "data.root=data", f"checkpoint={checkpoint}")
    detection = evaluated(checkpoint, "classes=siren,hum")[0]["detection"]
    assert (detection["false_alarms_per_hour"], [row["label"] for row in detection["false_alarms"]]) == (180, ["hum"])
    annotate([])
    assert evaluated(checkpoint)[0]["detection"]["false_alarms_per_hour"] == 4 * 180


def test_partial_annotation_cannot_give_a_perfect_precision(checkpoint, heard):
    annotate(heard[:1])
    figures, said = evaluated(checkpoint, "mode=events", "data.partial=true")
    detection = figures["detection"]
    assert (detection["recall"], detection["precision"], detection["suggested"]) == (1, None, None)
    assert "only marked and rejected stretches count" in said
    draw_scorecard(Path(), "", figures, None, {})
    assert "only marked and rejected stretches count" in Path("report.html").read_text()

    Path("data/night.txt").unlink()
    header = f"file,t0,t1,label,verdict\nnight.wav,{heard[0].start},5,siren,present\n"
    keys = "mode=events", "data.columns=start:t0,end:t1"
    for row in ("night.wav,13,15,siren,absent", "night.wav,13,15,background,present"):
        Path("data/m.csv").write_text(header + row)
        detection = evaluated(checkpoint, *keys, "data.partial=true")[0]["detection"]
        assert (detection["precision"], detection["false_alarms_per_hour"]) == (0.5, None)
    Path("data/m.csv").write_text(header)
    assert evaluated(checkpoint, *keys)[0]["detection"]["false_alarms_per_hour"] == 180


def test_suggested_thresholds_can_be_pasted_and_give_what_they_promise(checkpoint, heard):
    annotate(heard)
    detection = evaluated(checkpoint, "mode=events", "threshold=1")[0]["detection"]
    suggested = detection["suggested"]
    again = evaluated(checkpoint, "mode=events", *shlex.split(suggested["argument"]))[0]["detection"]
    assert detection["f1"] < suggested["f1"] == again["f1"] == 1
    assert again["suggested"]["thresholds"] == again["thresholds"] and "on this data" in suggested["note"]


def test_broken_recordings_and_marks_past_the_end_are_named(checkpoint, heard):
    annotate([*heard, Event(50, 51, "hum")])
    Path("data/broken.wav").write_text("not audio")
    Path("data/broken.txt").write_text("1\t2\thum\n")
    figures, _ = evaluated(checkpoint, "mode=events", status=1)
    assert (figures["detection"]["f1"], figures["detection"]["recordings"]) == (1, 1)
    assert figures["skipped"][0].startswith("broken.wav") and "1 event marked after its end" in figures["skipped"][1]


def test_folds_that_divide_a_recording_leave_only_its_clips(checkpoint, samples):
    Path("data/m.csv").write_text("file,start,end,label,fold\nnight.wav,3,5,siren,1\nnight.wav,8,10,hum,2")
    figures, said = evaluated(checkpoint, "folds=1")
    assert figures["clips"] == 1 and "only clips are scored" in said and "always saying so" in said
    arguments = "data.root=data", f"checkpoint={checkpoint}", "mode=events"
    assert "several folds" in refusal("evaluate", *arguments, "folds=1")
    Path("data/m.csv").write_text("file,label\nnight.wav,siren")
    assert "needs times" in refusal("evaluate", *arguments)


def test_the_headline_is_balanced(checkpoint):
    for index, name in enumerate(["siren"] * 4 + ["hum"]):
        write_audio(f"data/{name}_{index}.wav", synthesise("siren", index))
    assert "balanced accuracy 50.0% over 2 classes; accuracy 80.0%" in evaluated(checkpoint, r"data.label=(.+)_\d")[1]


@pytest.mark.parametrize("root", ["data", "data/predictions.csv"])
def test_no_output_replaces_an_input(checkpoint, samples, root):
    Path("data/predictions.csv").write_text(manifest := "file,label\nnight.wav,siren\n")
    arguments = f"data.root={root}", f"checkpoint={checkpoint}", "overwrite=true"
    assert "never replaced" in refusal("evaluate", *arguments, "out=data")
    assert Path("data/predictions.csv").read_text() == manifest
    assert len(list(Path("data").iterdir())) == 2


def test_an_out_that_cannot_be_written_is_refused_first(samples):
    assert "cannot write" in refusal("evaluate", "data.root=missing", "out=data/night.wav/check")


def test_the_report_keeps_names_as_text(checkpoint, heard):
    annotate([*heard[:2], Event(0, 1, "hum")])
    for suffix in (".wav", ".txt"):
        Path(f"data/night{suffix}").rename(f"data/<b>x{suffix}")
    assert call("evaluate", "data.root=data", f"checkpoint={checkpoint}", "mode=events", "out=check").status == 0
    page = Path("check/report.html").read_text()
    assert page.count("&lt;b&gt;x.wav") == 2 and "<b>x" not in page and "threshold=hum:" in page


def test_a_run_reports_mixed_scenes_and_untested_classes(detector_run):
    page = (detector_run / "report.html").read_text()
    assert "Events in mixed scenes" in page and "By segment" in page
    draw_scorecard(Path(), "", {"accuracy": None, "clips": 0, "untested": ["<i>owl"], "folds": {}}, None, {})
    assert "Untested:</b> &lt;i&gt;owl" in Path("report.html").read_text()
