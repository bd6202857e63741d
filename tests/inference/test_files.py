"""Ordinary files give the clean answer; broken ones are named and get no label."""

import os
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import call, hiss, spawn, write_audio

import audiograph
from audiograph.datasets.demo import synthesise

SIREN = synthesise("siren", 99)
SILENT = np.zeros_like(SIREN)


@pytest.fixture(scope="module")
def model(checkpoint):
    return audiograph.load(checkpoint)


def assert_like_clean(model, path, tolerance):
    clean, found = model.classify(SIREN, 16000), model.classify(path)
    assert (clean.label, found.label) == ("siren", "siren")
    assert found.confidence == pytest.approx(clean.confidence, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "samples", "options"),
    [
        *((f"{depth}.wav", SIREN, {"subtype": depth}) for depth in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *((f"{rate}.wav", SIREN, {"rate": rate}) for rate in (22050, 44100, 48000, 384000)),
        *((f"{kind}.wav", SIREN, {"format": kind}) for kind in ("RF64", "WAVEX")),
        *((name, SIREN, {}) for name in ("a.flac", "a.aiff", "LOUD.WAV", "2024_01/take (1), [b] 鸟 café.wav")),
        ("right.wav", np.column_stack([SILENT, SIREN]), {"rate": 44100}),
        ("opposed.wav", np.column_stack([SIREN, -SIREN]), {}),
        ("four.wav", np.column_stack([SILENT, SIREN, -SIREN / 2, SIREN / 3]), {}),
        ("quiet.wav", SIREN / 10, {}),
        ("offset.wav", SIREN / 2 + 0.2, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lossless_forms(model, name, samples, options):
    assert_like_clean(model, write_audio(name, samples, **options), 0.01)


@pytest.mark.parametrize(
    ("name", "options"), [("a.wav", {"subtype": "PCM_U8"}), ("a.wav", {"rate": 8000}), ("a.ogg", {}), ("a.mp3", {})]
)
def test_lossy_forms(model, name, options):
    assert_like_clean(model, write_audio(name, SIREN, **options), 0.15)


def test_m4a(model):
    with av.open("memo.M4A", "w", format="ipod") as container:
        stream = container.add_stream("aac", rate=16000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([SIREN, -SIREN]), format="fltp", layout="stereo")
        frame.sample_rate = 16000
        container.mux(stream.encode(frame) + stream.encode(None))
    assert_like_clean(model, "memo.M4A", 0.15)


def test_a_channel_can_be_chosen(model):
    path = write_audio("two.wav", np.column_stack([SIREN, synthesise("knocks", 99)]))
    assert [model.classify(path, channel=channel).label for channel in (1, 2)] == ["siren", "knocks"]
    with pytest.raises(audiograph.AudioError, match="no channel 3"):
        model.classify(path, channel=3)


@pytest.mark.parametrize("mode", ["clips", "windows", "events"])
def test_broken_files_are_named_and_the_batch_goes_on(checkpoint, mode):
    whole = write_audio("in/z_good.wav", SIREN).read_bytes()
    Path("in/empty.wav").touch()
    Path("in/header.wav").write_bytes(whole[:44])
    Path("in/dangling.wav").symlink_to("gone.wav")
    os.mkfifo("in/pipe.wav")
    for name in ("text.wav", "text.m4a"):
        Path("in", name).write_text("not audio at all " * 20)
    write_audio("in/late_nan.wav", np.concatenate([SIREN, hiss(40), [np.nan]]), subtype="FLOAT")
    finished = call("predict", "input=in", f"checkpoint={checkpoint}", f"mode={mode}")
    assert finished.status == 1
    assert [(row["file"], row["label"]) for row in finished.rows] == [("z_good.wav", "siren")]
    for cause in (
        "empty.wav: is an empty file",
        "header.wav: has a header but no samples",
        "dangling.wav: cannot be read",
        "pipe.wav: cannot be read",
        "text.wav: is not audio",
        "text.m4a: is not audio",
        "late_nan.wav: has NaN",
    ):
        assert f"skipped {cause}" in finished.err


def test_names_survive_a_locale_that_is_not_utf8(checkpoint):
    write_audio("café/鸟 é.wav", SIREN)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out, err = spawn("predict", "input=café", f"checkpoint={checkpoint}", env=ascii_only).communicate()
    assert out.decode().splitlines()[1].startswith("鸟 é.wav,siren,"), err


def test_a_header_that_counts_no_samples(model):
    whole = write_audio("whole.wav", SIREN).read_bytes()
    Path("unfinished.wav").write_bytes(whole[:40] + bytes(4) + whole[44:])
    assert_like_clean(model, "unfinished.wav", 0.01)


def test_a_list_of_quiet_integers(model):
    quiet = (SIREN / np.abs(SIREN).max() * 300).astype(np.int16)
    listed, array = model.classify(quiet.tolist(), 16000), model.classify(quiet, 16000)
    assert (listed.label, listed.confidence) == ("siren", array.confidence)
