"""Recipes and checkpoints that are too large, too new or damaged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import call, refusal, untrained
from safetensors.torch import load_file, save_file

from audiograph.cli.command import Options, execute
from audiograph.models.checkpoint import load_checkpoint, save_checkpoint
from audiograph.models.spec import SIZE_MARGIN, read_spec
from audiograph.models.tensor_files import read_header
from audiograph.runtime.errors import InputError

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "aliases that expand past the limit"),
        ("seed: &a [*a]", "nested deeper"),
        ("seed: " + "[" * 5000, "nested deeper"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400)), "nested deeper"),
        ("#" * 100_001, "larger than the limit of 100,000 bytes"),
        (f"? {'k' * 9000}\n: 1", "key longer than"),
        ("model: {width: 8192, layers: 64}", "parameters; the limit is 1,000,000,000 (model.width"),
        ("audio: {hop: 4, fft: 32768}", "values for each window; the limit is"),
        ("audio: {window: 120, sample_rate: 384000}", "samples; the limit is"),
        ("audio: {hop: 1}", "nodes; the range is 1 to 4096"),
    ],
    ids=range(10),
)
def test_a_recipe_past_a_limit_is_refused(text, cause):
    Path("r.yaml").write_text(text)
    assert cause in refusal("train", "recipe=r.yaml")


def test_ordinary_aliases_work_and_a_long_chain_of_recipes_does_not():
    Path("r0.yaml").write_text("model: {width: &w 24, assign_width: *w}")
    for number in range(20):
        Path(f"r{number + 1}.yaml").write_text(f"extends: r{number}.yaml")
    assert "model.assign_width=24" in call("train", "recipe=r3.yaml", "--help").out
    assert "extends more than the limit" in refusal("train", "recipe=r20.yaml")


def edited(section, **values):
    model, path = untrained(), Path("m.safetensors")
    metadata = model.spec.to_metadata(model.recipe)
    recipe = json.loads(metadata["recipe"])
    recipe[section] = recipe.get(section, {}) | values
    weights = {name: weight.contiguous() for name, weight in model.state_dict().items()}
    save_file(weights, path, metadata | {"recipe": json.dumps(recipe)})
    return path


@pytest.mark.parametrize(
    ("section", "values", "cause"),
    [
        ("model", {"width": 8192, "layers": 64}, "the limit is"),
        ("model", {"width": 2048}, "do not fit"),
        ("model", {"head": [8192] * 9}, "do not fit"),
        ("model", {"clusters": 8192}, "do not fit"),
        ("encoder", {"time_strides": [8192, 1, 1], "mel_strides": [1000, 1, 1]}, "do not fit"),
        ("audio", {"fft": 1024}, "do not fit"),
        ("audio", {"window": 120, "sample_rate": 384000}, "the limit is"),
        ("model", {"gates": 2}, "model.gates=2, which this release does not know; upgrade"),
        ("model", {"pool": "mincut"}, "model.pool=mincut, which this release does not know; upgrade"),
    ],
)
def test_a_checkpoint_is_refused_from_its_header(section, values, cause):
    with pytest.raises(InputError) as caught:
        read_spec(edited(section, **values))
    assert cause in str(caught.value)


def test_refusals_come_before_torch_is_loaded():
    Path("a.wav").touch()
    script = (
        "import sys; from audiograph import ablate, predict, train\n"
        f"print(predict.execute(predict.run, ['input=a.wav', 'checkpoint={edited('model', width=4096)}']),"
        "train.execute(train.run, ['recipe=demo', 'model.width=8192', 'model.layers=64']),"
        "ablate.execute(ablate.run, ['recipe=demo', 'model.layers=64', 'grid.model.width=8,8192']),"
        "'torch' in sys.modules)"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.stdout == "2 2 2 False\n" and "do not fit" in finished.stderr


@pytest.mark.parametrize(("section", "values"), [("train", {"optimizer": "lion", "warmup": 3}), ("distil", {"on": 1})])
def test_newer_keys_that_concern_only_training_load(section, values):
    assert load_checkpoint(edited(section, **values)).spec.classes == tuple("abc")


@pytest.mark.parametrize(
    "keys",
    [
        {"pool": "eigenpool", "modes": 8, "levels": 2, "final_pool": True},
        {"pool": "set2set", "layers": 0},
        {"pool": "sortpool", "keep": 400, "head": "64"},
        {"pool": "random", "levels": 3, "all_levels": False, "aggregation": "gcn"},
        {"concat": True, "layers": 4, "residual": False, "levels": 2, "assign_width": 200},
        {"detect": True, "learned_layers": 3},
        {"sequence": "gru", "sequence_layers": 8, "layers": 0, "pool": "none"},
    ],
    ids=str,
)
def test_the_estimate_of_size_is_within_the_margin(keys):
    model = untrained(model__width=96, **{f"model__{key}": value for key, value in keys.items()})
    held = sum(weight.numel() for weight in model.state_dict().values())
    assert 1.3 / SIZE_MARGIN < model.spec.check_size() / held < SIZE_MARGIN / 1.3


def test_a_blank_or_unreadable_checkpoint_names_the_cause(monkeypatch):
    model, path = untrained(), Path("m.safetensors")
    save_checkpoint(model, model.recipe, path)
    blank = {name: torch.zeros_like(weight) for name, weight in load_file(path).items()}
    save_file(blank, "blank", read_header(path).metadata)
    Path("a.wav").touch()
    assert "weights are all zero" in refusal("predict", "input=a.wav", "checkpoint=blank")

    def closed(self, *_):  # permissions do not hold for root
        raise PermissionError(13, "Permission denied", str(self))

    monkeypatch.setattr(Path, "open", closed)
    assert "m.safetensors: Permission denied" in refusal("predict", "input=a.wav", f"checkpoint={path}")


def test_a_missing_package_gives_the_command_that_installs_it(capsys):
    def run(options: Options):
        raise ModuleNotFoundError(name="torch.nn")

    assert execute(run, []) == 2 and "error: torch is not installed" in capsys.readouterr().err
