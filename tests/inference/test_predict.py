import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import call, hiss, read_csv, refusal, write_audio

import audiograph
from audiograph.datasets.demo import SOUNDS, synthesise


@pytest.fixture
def predict(checkpoint):
    return lambda *arguments: call("predict", f"checkpoint={checkpoint}", *arguments)


@pytest.fixture
def long_file():
    """A siren within 50 to 52 s and knocks within 81 to 83 s, in faint hiss."""
    samples = hiss(100.002)
    samples[50 * 16000 : 52 * 16000] = synthesise("siren", 99)
    samples[81 * 16000 : 83 * 16000] = synthesise("knocks", 99)
    return write_audio("in/long.wav", samples)


def test_a_folder_gives_one_row_per_file(predict, demo):
    finished = predict(f"input={demo / 'new'}", "top_k=2")
    assert finished.out.startswith("file,label,confidence,label_2,confidence_2\n") and finished.status == 0
    assert [(row["file"], row["label"]) for row in finished.rows] == [
        (f"{name}_{index}.wav", name) for name in SOUNDS for index in (1, 2)
    ]
    assert "10 of 10 files" in finished.err and "2  siren" in finished.err


def test_a_folds_checkpoint_reproduces_its_predictions(demo, demo_run):
    found = call("predict", f"input={demo / 'train'}", f"checkpoint={demo_run / 'fold1/model.safetensors'}").rows
    found, reported = {row["file"]: row for row in found}, read_csv(demo_run / "fold1/predictions.csv")
    for row in reported:
        assert found[row["file"]]["label"] == row["label"]
        assert float(found[row["file"]]["confidence"]) == pytest.approx(float(row["confidence"]), abs=2e-4)
    accuracy = np.mean([found[row["file"]]["label"] == row["true_label"] for row in reported])
    assert accuracy == json.loads((demo_run / "metrics.json").read_text())["folds"]["1"]["accuracy"]


@pytest.mark.parametrize("mode", ["clips", "windows", "events"])
def test_rows_do_not_depend_on_batch_size_or_workers(predict, demo, long_file, mode):
    shutil.copytree(demo / "new", "in/new")
    common = ["input=in", f"mode={mode}", f"embeddings={mode != 'events'}"]
    outputs = {
        predict(*common, f"batch_size={size}", f"workers={workers}").out for size, workers in ((1, 1), (5, 3), (64, 2))
    }
    assert len(outputs) == 1 and len(outputs.pop().splitlines()) > 10


def test_events_in_hiss_are_found_with_their_times(predict, long_file):
    events = predict("input=in", "mode=events").rows
    assert [row["label"] for row in events] == ["siren", "knocks"]
    for row, start in zip(events, (50, 81), strict=True):
        assert start - 0.1 <= float(row["start"]) < float(row["end"]) - 0.5 <= start + 1.6


def test_a_clip_is_judged_on_its_whole_length(predict):
    write_audio("late.wav", np.concatenate([hiss(300), synthesise("siren", 99)]))
    assert predict("input=late.wav").rows[0]["label"] == "siren"


def test_windows_cover_the_file_to_its_last_milliseconds(predict, long_file):
    rows = predict("input=in", "mode=windows").rows
    assert list(rows[0]) == ["file", "start", "end", "label", "confidence"]
    assert [(row["start"], row["end"]) for row in rows[-2:]] == [("98.0", "100.0"), ("98.002", "100.002")]
    assert [row["label"] for row in rows[24:27]] == ["", "siren", ""]


@pytest.mark.parametrize("samples", [np.zeros(80000), np.zeros(1), np.full(3000, 0.25)])
def test_digital_silence_gets_no_label(predict, samples):
    write_audio("quiet.wav", samples)
    assert predict("input=quiet.wav").rows == [{"file": "quiet.wav", "label": "", "confidence": "0.0"}]
    assert predict("input=quiet.wav", "mode=events").rows == []


def test_a_threshold_withholds_the_label(predict, demo):
    assert {row["label"] for row in predict(f"input={demo / 'new'}", "threshold=1").rows} == {""}


def test_json_lines(predict, demo):
    predict(f"input={demo / 'new/hum_1.wav'}", "out=a.jsonl", "top_k=99", "embeddings=true")
    record = json.loads(Path("a.jsonl").read_text())
    assert (record["file"], record["label"], len(record["top"]), len(record["embedding"])) == (
        "hum_1.wav",
        "hum",
        5,
        128,
    )


def test_audacity_and_raven_files_mirror_the_folders(predict):
    for path, name in (("in/a/x.wav", "siren"), ("in/b/x.wav", "hum"), ("in/b/x.flac", "beeps")):
        write_audio(path, synthesise(name, 99))
    for kind in ("audacity", "raven"):
        assert predict("input=in", "mode=events", f"format={kind}", "out=labels").status == 0
    for file, name in (("a/x.wav", "siren"), ("b/x.wav", "hum"), ("b/x.flac", "beeps")):
        start, end, label = Path(f"labels/{file}.labels.txt").read_text().rstrip("\n").split("\t")
        header, row = (line.split("\t") for line in Path(f"labels/{file}.selections.txt").read_text().splitlines())
        assert "|".join(header[:7]) == "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)"
        assert (float(row[3]), float(row[4]), row[7], label) == (float(start), float(end), name, name)


def test_a_name_like_a_formula_stays_text(predict):
    write_audio("2024_01/=1+1.wav", synthesise("hum", 99))
    assert predict("input=2024_01").rows[0]["file"] == "'=1+1.wav"


def test_a_result_is_replaced_only_on_request(predict, demo):
    Path("a.csv").write_text("mine")
    assert "already exists" in refusal("predict", f"input={demo}", "out=a.csv")
    assert Path("a.csv").read_text() == "mine"
    assert predict(f"input={demo / 'new'}", "out=a.csv", "overwrite=true").out == ""
    assert len(read_csv("a.csv")) == 10 and [path.name for path in Path().iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hop=3"], "would skip audio"),
        (["mode=events", "top_k=3"], "belong to clips and windows"),
        (["format=audacity"], "needs out=FOLDER"),
        (["format=audacity", "out=a", "clock=true"], "no place for clock"),
        (["out=a", "summary=a"], "a name of their own"),
        (["input=nowhere"], "does not exist"),
        (["input=."], "holds no audio files"),
    ],
)
def test_unusable_calls(checkpoint, demo, arguments, cause):
    assert cause in refusal("predict", f"checkpoint={checkpoint}", f"input={demo}", *arguments)


def test_the_python_interface_takes_paths_and_arrays(checkpoint, demo):
    model, samples = audiograph.load(checkpoint), synthesise("hum", 99)
    expected = model.embed(write_audio("a.wav", samples, subtype="FLOAT"))
    stereo = np.column_stack([samples, samples])
    for form in (
        samples,
        samples.astype(float),
        torch.tensor(samples)[None],
        stereo,
        stereo.T,
        (samples * 32767).astype("i2"),
    ):
        np.testing.assert_allclose(model.embed(form, 16000), expected, atol=0.05)
    results = dict(model.predict_many([samples, "missing.wav", demo / "new/siren_1.wav"], 16000))
    assert [getattr(rows, "args", None) or rows[0].label for rows in results.values()][::2] == ["hum", "siren"]
    assert isinstance(results[Path("missing.wav")], audiograph.AudioError)
    assert len(list(model.predict_many(demo / "new"))) == 10
    with pytest.raises(audiograph.InputError, match="sample_rate"):
        model.classify(samples)
