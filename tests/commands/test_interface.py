"""Keys, recipes, help and checkpoints."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import call, demo_waveforms, refusal, untrained
from safetensors.torch import load_file, save_file

from audiograph.__main__ import COMMANDS
from audiograph.ablate import AblateOptions
from audiograph.ablation.grid import arms_of
from audiograph.config.keys import validate
from audiograph.config.lookup import load_recipe, read_recipe, shipped_recipes
from audiograph.config.recipe import Recipe
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.predict import PredictOptions


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_keys_and_an_example_without_loading_torch(command):
    runs = [
        subprocess.run(
            [sys.executable, "-X", "importtime", "-m", *start, "--help"], capture_output=True, text=True, check=True
        )
        for start in ([f"audiograph.{command}"], ["audiograph", command])
    ]
    assert runs[0].stdout == runs[1].stdout and f"example: audiograph {command}" in runs[0].stdout
    assert "overwrite=false" in runs[0].stdout and "None" not in runs[0].stdout and "torch" not in runs[0].stderr


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("train.epoch=3", "unknown key train.epoch; did you mean train.epochs?"),
        ("epochs=3", "did you mean train.epochs?"),
        ("model.pool=difpool", "model.pool=difpool: should be 'diffpool'"),
        ("train.epochs=0", "train.epochs=0: should be greater than or equal to 1"),
        ("train.lr=nan", "finite"),
        ("folds=1,x", "folds=1,x: should be a valid integer"),
        ("folds=7", "there is no fold 7; the data has folds 1, 2"),
        ("device=gpu", "should be auto, cpu, cuda"),
        ("audio.high_hz=9000", "half of audio.sample_rate"),
        ("recipe=esc5", "did you mean esc50?"),
        ("recipe=time_shift", "run it with audiograph ablate"),
        ("data.root=nowhere", "data.root=nowhere does not exist"),
        ("--epochs", "arguments are key=value"),
    ],
)
def test_a_wrong_call_gets_one_line(demo, argument, cause):
    assert cause in refusal("train", "recipe=demo", f"data.root={demo / 'train'}", argument)
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["2024_01", "007", "café", "take (1).wav", "a=b,c", "none", "1e3"])
def test_paths_are_taken_as_typed(name):
    assert validate(PredictOptions, {"input": name, "out": name}).out == Path(name)
    Path("r.yaml").write_text(f"data:\n  root: {name}\n", encoding="utf-8")
    assert load_recipe("r.yaml").data.root == Path(name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train:\n\tepochs: 3", "line 2: not valid YAML"),
        ("seed: 1\nseed: 2", "seed is given twice"),
        ("- a", "should hold `key: value` lines"),
        ("extends: r.yaml", "extends itself"),
    ],
)
def test_a_faulty_recipe_names_the_cause(text, cause):
    Path("r.yaml").write_text(text)
    assert cause in refusal("train", "recipe=r.yaml")


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_is_valid(name):
    options = validate(AblateOptions, read_recipe(name) | {"recipe": name})
    if options.grid or options.arms:
        recipes = [arm.recipe for arm in arms_of(options, options.part(Recipe))]
        assert len(set(recipes)) == len(recipes) > 1
    elif options.data.kind != "tu" and options.encoder.kind != "pretrained":
        model = untrained(name, train__init="scratch")
        assert model.score_waveform(torch.randn(1, options.audio.samples)).scores.isfinite().all()
        assert name == "esc50_large" or sum(weight.numel() for weight in model.parameters()) < 1e6


@pytest.mark.parametrize("pool", ["diffpool", "eigenpool", "random", "none"])
def test_a_checkpoint_restores_the_model_and_scores_ignore_the_batch(pool):
    model, waveforms = untrained(model__pool=pool, model__modes=2), demo_waveforms()
    save_checkpoint(model, model.recipe, Path("m.safetensors"))
    restored = load_checkpoint(Path("m.safetensors")).for_inference()
    singly = torch.cat([restored.score_waveform(waveform[None]).scores for waveform in waveforms])
    torch.testing.assert_close(singly, model.score_waveform(waveforms).scores, atol=1e-4, rtol=0)


def test_a_file_that_is_not_a_checkpoint_is_named(demo, checkpoint):
    metadata = untrained().spec.to_metadata(load_recipe("demo"))
    torch.save({}, "pickled")
    Path("cut").write_bytes(checkpoint.read_bytes()[:-100])
    save_file({"a": torch.ones(1)}, "foreign")
    save_file(load_file(checkpoint), "newer", metadata | {"format_version": "99"})
    save_file(load_file(checkpoint), "mismatched", metadata)
    causes = dict.fromkeys(("pickled", "cut", "foreign"), "not an audiograph checkpoint")
    for name, cause in (causes | {"newer": "upgrade", "mismatched": "do not fit", "gone": "does not exist"}).items():
        assert cause in refusal("predict", f"input={demo}", f"checkpoint={name}")


def test_an_optional_key_is_unset_only_by_nothing_or_null():
    clusters = [validate(PredictOptions, {"input": "a", "cluster": value}).cluster for value in ("", "null", "auto")]
    assert clusters == [None, None, "auto"]


def test_help_shows_a_recipes_values():
    assert "train.epochs=25" in call("train", "recipe=demo", "--help").out
