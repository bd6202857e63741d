"""Clips that the starting model has seen, classes that cannot be tested or heard, and the headline."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import call, hiss, read_csv, refusal, untrained, write_audio, write_esc50

from audiograph.audio.fingerprints import as_rows, fingerprint_samples, fingerprint_source, matches
from audiograph.audio.reading import Source
from audiograph.config.data import DataSettings
from audiograph.config.lookup import load_recipe
from audiograph.datasets.demo import synthesise
from audiograph.datasets.listing import list_clips
from audiograph.datasets.seen import fingerprint_clips, seen_clips, trained_on
from audiograph.evaluation.metrics import Decisions
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.training.band import check_band
from audiograph.training.start import stamp_fingerprints

FINAL = Path("run/final/model.safetensors")


def metrics(out="run"):
    return json.loads(Path(out, "metrics.json").read_text())


def clips_in(root):
    return list_clips(DataSettings(root=Path(root))).clips


def test_a_fingerprint_survives_copying_and_tells_like_sounds_apart():
    sounds = [synthesise(name, index) for name in ("siren", "knocks") for index in range(4)]

    def prints(name, change=lambda x: x, **options):
        return as_rows([fingerprint_source(Source(write_audio(name, change(x), **options))) for x in sounds])

    known = prints("a.wav")
    for copies in (
        prints("a.flac", lambda x: x / 5, rate=8000),
        prints("a.mp3", rate=44100),
        prints("a.wav", lambda x: np.pad(x, (5000, 9000))),
    ):
        assert matches(copies, known).all()
    assert not matches(known[::2], known[1::2]).any()
    silence = as_rows([fingerprint_samples(np.zeros(8000))])
    assert not matches(silence, silence).any()


def test_the_fingerprints_in_stored_checkpoints_stay_valid():
    time = np.arange(16000) / 8000
    sweeps = sum(
        np.sin(2 * np.pi * (low + 90 * time) * time) * np.sin(low * time / 40) for low in range(200, 3000, 300)
    )
    stored = "d96a2b775fd887cc81adc89ad15256aa554782f5baa29e21511e3a93f107c38a"
    assert matches(as_rows([fingerprint_samples(sweeps)]), as_rows([bytes.fromhex(stored)])).all()


def test_real_recordings_do_not_match_one_another(real_data):
    clips = {clip.group: clip for clip in clips_in(real_data / "esc50-16k") if clip.fold == 1}
    rows = fingerprint_clips(list(clips.values())[:100])
    assert not matches(rows[::2], rows[1::2]).any()


def test_clips_that_the_start_has_seen_are_trained_on_but_not_tested(tiny):
    call("train", *tiny)
    tested = {row["file"] for row in read_csv("run/fold1/predictions.csv")}
    clips = clips_in("in")
    assert list(seen_clips(Path("run/fold1/model.safetensors"), clips)) == [clip.name not in tested for clip in clips]
    assert "already learned" not in call("train", *tiny, "train.init=run", "folds=1", "out=paired").err

    for name in ("siren", "knocks"):
        for index in range(2):
            write_audio(f"more/{name}/copy{index}.flac", synthesise(name, index) / 3, 22050)
        for index in range(4):
            write_audio(f"more/{name}/new{index}.wav", synthesise(name, 10 + index))
    finished = call("train", *tiny, "data.root=more", f"train.init={FINAL}", "out=second")
    assert "recordings of 4 of the 12 clips, so those are trained on but not tested" in finished.err
    files = [row["file"] for fold in (1, 2) for row in read_csv(f"second/fold{fold}/predictions.csv")]
    assert len(files) == metrics("second")["clips"] == 8 and all("new" in name for name in files)
    assert seen_clips(Path("second/final/model.safetensors"), clips + clips_in("more")).all()

    again = [*tiny, f"train.init={FINAL}", "out=again"]
    assert "every clip of fold 1" in refusal("train", *again, "folds=1")
    assert "no folds" in refusal("ablate", *tiny, f"grid.train.init=scratch,{FINAL}", "out=study")
    assert call("train", *again).status == 0 and metrics("again")["accuracy"] is None


def test_a_model_without_fingerprints_is_known_by_its_recipe_until_it_is_stamped(tiny):
    model, path = untrained(data__kind="esc50"), Path("old.safetensors")
    official = list_clips(DataSettings(kind="esc50", root=write_esc50(Path("esc"), 8000))).clips
    save_checkpoint(model, model.recipe, path)
    assert not seen_clips(path, official).any()  # a fold's model
    model.spec = model.spec.model_copy(update={"temperature": 0.7})
    save_checkpoint(model, model.recipe, path)
    assert seen_clips(path, official).all() and not seen_clips(path, clips_in("in")).any()
    call("train", *tiny, f"train.init={path}", "folds=1", "final=true")
    assert seen_clips(FINAL, official).all()

    stamp_fingerprints(path, load_recipe("demo", {"data.root": "in"}))
    assert len(trained_on(path)) == 8 and seen_clips(path, clips_in("in")).all()
    assert load_checkpoint(path).spec == model.spec


def test_the_headline_is_pooled_and_balanced(no_figures):
    for index in range(5):
        write_audio(f"in/owl/{index}.wav", synthesise("siren", index))
    for index in range(2):
        write_audio(f"in/background/{index}.wav", synthesise("hum", index, 6))
    keys = ["recipe=demo", "data.root=in", "data.splits=5", "train.epochs=1", "train.lr=1e-9", "out=run"]
    partial = call("train", *keys, "folds=5").err
    assert "no held-out clip: background; so there is no overall accuracy" in partial and "%" not in partial
    finished, figures = call("train", *keys, "final=false"), metrics()
    recalls = [part["recall"] for part in figures["classes"].values()]
    assert figures["accuracy"] == np.mean([fold["accuracy"] for fold in figures["folds"].values()])
    assert f"balanced accuracy {np.mean(recalls):.1%} on 7 held-out clips" in finished.err
    assert finished.err.count("%") == 2 and figures["untested"] == []


def test_naming_every_class_earns_no_balanced_accuracy():
    targets = np.array([[1, 0], [0, 1], [1, 1]], bool)
    assert Decisions(np.ones((3, 2)), np.ones((3, 2), bool), targets).balanced_accuracy == 0.5


def test_a_class_from_one_recording_trains_and_is_marked(tiny):
    write_audio("in/hum/only.wav", synthesise("hum", 0))
    assert "untested, with no held-out clip: hum" in call("train", *tiny).err
    assert metrics()["untested"] == ["hum"] and metrics()["clips"] == 8

    for path in Path("in").glob("*/[123].wav"):
        path.unlink()
    keys = [*tiny, "model.detect=true", "model.moment_width=8", "overwrite=true"]
    assert "no folds" in refusal("train", *keys, "folds=1")
    finished = call("train", *keys)
    assert finished.status == 0 and "the model is untested" in finished.err
    assert "untested" in Path("run/report.html").read_text().lower()
    assert (metrics()["untested"], metrics()["folds"]) == (["hum", "knocks", "siren"], {})
    assert len(call("predict", "input=in", f"checkpoint={FINAL}").rows) == 3


def test_a_detector_whose_test_clips_are_silent_has_no_scenes(tiny):
    for name in ("siren", "knocks"):
        write_audio(f"in/{name}/0.wav", np.zeros(8000))
    rows = [f"{name}/{index}.wav,{name},{1 + bool(index)}" for name in ("siren", "knocks") for index in range(4)]
    Path("in/labels.csv").write_text("\n".join(["file,label,fold", *rows]))
    finished = call("train", *tiny, "model.detect=true", "model.moment_width=8", "folds=1", "final=true")
    assert finished.status == 0 and "detection" not in metrics() and FINAL.exists()


def write_calls(name, rate, levels):
    """Two clips of pulses, with a tone of each level by its frequency."""
    Path("in", name).mkdir(parents=True)
    time = np.arange(rate // 2) / rate
    for index in range(2):
        tones = sum(level * np.sin(2 * np.pi * (hertz + 50 * index) * time) for hertz, level in levels.items())
        soundfile.write(f"in/{name}/{index}.wav", tones * np.sin(40 * time) ** 2 + hiss(rate / 32000), rate)


@pytest.mark.parametrize(("rate", "levels"), [(256_000, {45_000: 0.5, 2000: 0.3}), (48_000, {15_000: 0.5})])
def test_a_class_above_the_band_is_refused_with_keys_that_work(tiny, rate, levels):
    write_calls("bat", rate, levels)
    message = refusal("train", *tiny)
    assert "hears 30 to 7,600 Hz" in message and "class bat" in message and f"audio.sample_rate={rate}" in message
    keys = [word.rstrip(",") for word in message.split() if word.startswith("audio.")]
    assert call("train", *tiny, "folds=1", *keys).status == 0
    shutil.rmtree("run")
    assert call("train", *tiny, "folds=1", "check_band=false").status == 0


@pytest.mark.parametrize("rate", [44100, 96000])
def test_crickets_are_heard_well_enough(rate):
    write_calls("crickets", rate, {4500: 0.1, 9000: 0.5})
    assert check_band(clips_in("in"), load_recipe("demo")) is None
