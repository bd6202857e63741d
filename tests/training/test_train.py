import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import call, hiss, read_csv, refusal, same_weights, write_audio, write_tu
from safetensors.torch import load_file

import audiograph
from audiograph.config.lookup import load_recipe
from audiograph.config.recipe import Recipe
from audiograph.datasets import cache
from audiograph.datasets.demo import synthesise
from audiograph.models.spec import checkpoint_path, read_metadata
from audiograph.training import loop
from audiograph.training.run_folder import changed_keys
from audiograph.training.setup import prepare

MODEL = "fold1/model.safetensors"


@pytest.fixture
def quick(demo, no_figures):
    return ["recipe=demo", f"data.root={demo / 'train'}", "folds=1", "train.epochs=3"]


def metrics(out):
    return json.loads(Path(out, "metrics.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_leaves_its_record(demo_run, demo):
    figures = metrics(demo_run)
    assert figures["accuracy"] == np.mean([fold["accuracy"] for fold in figures["folds"].values()]) > 0.9
    assert figures["folds"]["2"]["classes"]["hum"]["clips"] == 12
    assert sum(int(row["hum"]) for row in read_csv(demo_run / "confusion.csv") if row["true"] == "hum") > 20
    assert all((demo_run / name).stat().st_size > 5000 for name in ("confusion.png", "curves.png", "report.html"))
    assert load_recipe(str(demo_run / "recipe.yaml")) == load_recipe("demo", {"data.root": demo / "train"})
    final = read_metadata(demo_run / "final/model.safetensors")
    assert final["temperature"] == figures["calibration"]["temperature"] and "root" not in final["recipe"]["data"]


def test_the_seed_decides_the_result_and_an_interrupted_run_resumes_to_it(quick, monkeypatch):
    call("train", *quick, "out=whole")
    call("train", *quick, "out=other", "seed=1")
    assert not same_weights(f"whole/{MODEL}", f"other/{MODEL}")

    real_step, steps = loop.Trainer.step, []

    def step(self, indices, number):
        steps.append(number)
        if len(steps) == 7:
            raise KeyboardInterrupt
        return real_step(self, indices, number)

    monkeypatch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(loop.Trainer, "step", step)
    assert [call("train", *quick, "out=cut").status for _ in range(2)] == [130, 0]
    assert steps[7] == 4 and same_weights(f"whole/{MODEL}", f"cut/{MODEL}")


def test_a_finished_run_is_kept_extended_or_replaced_on_request(quick):
    call("train", *quick, "out=run")
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    assert "train.epochs=3, not 4" in refusal("train", *quick, "out=run", "train.epochs=4")
    assert "became NaN" in refusal("train", *quick, "out=run", "train.lr=1e30", "overwrite=true")
    assert before.items() <= contents("run").items()
    assert "1 of 2 models to train" in call("train", *quick, "out=run", "folds=1,2").err
    assert list(metrics("run")["folds"]) == ["1", "2"]
    call("train", *quick, "out=run", "seed=1", "overwrite=true")
    assert list(metrics("run")["folds"]) == ["1"] and not Path("run/fold2").exists() and Path("run/notes.txt").exists()


def test_overwrite_never_clears_a_folder_that_is_not_a_run(quick):
    recording = write_audio("audio/fold1/a.wav", hiss(1))
    assert "choose another out" in refusal("train", *quick, "out=audio", "overwrite=true") and recording.exists()


@pytest.mark.parametrize("pool", ["diffpool", "eigenpool"])
def test_a_nan_loss_stops_in_one_line_and_leaves_the_folder_free(quick, pool):
    arguments = [*quick, "out=run", f"model.pool={pool}", "model.modes=2", "loss.link=1"]
    assert "became NaN in epoch 1" in refusal("train", *arguments, "train.lr=1e30")
    assert call("train", *arguments).status == 0


def test_without_out_the_result_is_printed_and_runs_do_not_collide(quick):
    first, second = (json.loads(call("train", *quick, "train.epochs=1", f"seed={seed}").out) for seed in (0, 1))
    assert first["out"] != second["out"] and first["accuracy"] == metrics(first["out"])["accuracy"]


def test_a_key_that_a_later_release_adds_does_not_rename_a_run():
    class Later(Recipe):
        new_key: int = 0

    settings = load_recipe("demo", {"augment.mix": "0.3"}).model_dump()
    assert changed_keys(Later(**settings)) == changed_keys(Recipe(**settings)) != changed_keys(load_recipe("demo"))


def test_decoding_is_cached_until_a_file_or_setting_changes(demo, monkeypatch):
    shutil.copytree(demo / "train", "in")
    decodes, real = [], cache.write_frames
    monkeypatch.setattr(cache, "write_frames", lambda *arguments: decodes.append(1) or real(*arguments))

    def corpus(**changes):
        return prepare(load_recipe("demo", {"data.root": "in", **changes}), None, torch.device("cpu"))[0]

    first = corpus()
    assert corpus(model={"width": 8}).digest == first.digest and len(decodes) == 1
    assert isinstance(first.store.open(), np.memmap)
    assert corpus(audio={"mels": 32}).store.shape == (120, 160, 32)
    before = Path("in/hum/00.wav").stat()
    shutil.copyfile("in/hum/01.wav", "in/hum/00.wav")
    os.utime("in/hum/00.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = corpus()
    assert changed.digest != first.digest and len(decodes) == 3
    assert len(set(changed.groups)) == 119  # the copy stays in its original's fold


def test_own_data_of_mixed_lengths_and_rates_with_a_background_class():
    for index in range(12):
        write_audio(f"in/sirène/{index}.wav", synthesise("siren", index, 0.6 + index / 2), (8000, 44100)[index % 2])
        write_audio(f"in/Background/{index}.flac", synthesise("hum", index))
    for index in range(3):
        write_audio(f"in/=敲/{index}.wav", synthesise("knocks", index))
    Path("in/=敲/bad.wav").touch()
    finished = call("train", "recipe=demo", "data.root=in", "data.kind=folder", "train.balance=true", "out=run")
    assert finished.status == 1 and "skipped =敲/bad.wav: is an empty file" in finished.err
    assert metrics("run")["balanced_accuracy"] > 0.8 and "'=敲" in read_csv("run/confusion.csv")[0]
    recording = np.concatenate([synthesise("hum", 50), synthesise("hum", 51), hiss(2), synthesise("siren", 52)])
    model = audiograph.load("run/final/model.safetensors")
    assert [event.label for event in model.predict(recording, 16000, mode="events")] == ["sirène"]
    assert model.classify(recording, 16000).label == "sirène"


def test_several_labels_per_clip():
    rows = ["file,label"]
    for index in range(48):
        labels = [["hum"], ["chirps"], ["hum", "chirps"]][index % 3]
        write_audio(f"in/{index}.wav", sum(synthesise(name, index) for name in labels) / 2)
        rows.append(f"{index}.wav,{';'.join(labels)}")
    Path("in/labels.csv").write_text("\n".join(rows))
    call("train", "recipe=demo", "data.root=in", "folds=1", "train.epochs=40", "out=run")
    both = synthesise("hum", 99) + synthesise("chirps", 99)
    assert sorted(audiograph.load(f"run/{MODEL}").classify(both, 16000).label.split(";")) == ["chirps", "hum"]
    assert metrics("run")["accuracy"] > 0.8


def test_recipe_folder_starts_from_the_shipped_model(demo):
    arguments = ["recipe=folder", f"data.root={demo / 'train'}", "folds=1", "train.epochs=1", "audio.window=2"]
    arguments += ["train.min_steps=1"]
    assert "audio.mels=64, not 32" in refusal("train", *arguments, "audio.mels=32")
    call("train", *arguments, "train.encoder_lr=0", "model.pool=eigenpool", "out=run")
    name = "frame_encoder.network.3.convolution.weight"
    assert torch.equal(load_file(f"run/{MODEL}")[name], load_file(checkpoint_path(None))[name])


def test_graphs_train_in_the_same_loop_with_the_epoch_chosen_on_validation(tmp_path):
    call("train", "recipe=enzymes", f"data.root={write_tu(tmp_path / 'tu')}", "folds=10", "train.epochs=12", "out=run")
    fold, history = metrics("run")["folds"]["10"], json.loads(Path("run/fold10/history.json").read_text())
    assert fold["accuracy"] == 1 and not any("test_accuracy" in record for record in history)
    assert history[fold["epoch"] - 1]["validation_accuracy"] == max(record["validation_accuracy"] for record in history)
    assert "trained on graphs" in refusal("export", "checkpoint=run/fold10/model.safetensors", "out=a.onnx")


def test_evaluate_reports_what_training_did(demo, demo_run):
    trained = read_csv(demo_run / "fold1/predictions.csv")
    rows = [f"{demo / 'train' / row['file']},{row['true_label'].upper()}" for row in trained]
    Path("m.csv").write_text("\n".join(["file,label", *rows]))
    arguments = ["data.root=m.csv", f"checkpoint={demo_run / MODEL}"]
    assert json.loads(call("evaluate", *arguments).out)["classes"] == metrics(demo_run)["folds"]["1"]["classes"]

    Path("m.csv").write_text(f"file,label\n{demo / 'new/hum_1.wav'},siren\n{demo / 'new/hum_2.wav'},hum")
    assert call("evaluate", *arguments, "out=check").status == 0
    assert [(row["label"], row["true_label"]) for row in metrics("check")["mistakes"]] == [("hum", "siren")]
    assert "already exists" in refusal("evaluate", *arguments, "out=check")
    Path("m.csv").write_text(f"file,label\n{demo / 'new/hum_1.wav'},sirens")
    assert "no class called sirens; did you mean siren?" in refusal("evaluate", *arguments)
