"""What a release has stored must open in every later one. Add to `stored/`; never change what is there."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import call, write_tu

import audiograph
from audiograph.datasets.demo import synthesise

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_checkpoint_gives_the_scores_it_gave(version):
    expected = json.loads((STORED / version / "scores.json").read_text())
    found = audiograph.load(STORED / version / "model.safetensors").classify(synthesise("siren", 99), 16000, top_k=5)
    assert dict(found.top) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_run_is_recognised_and_extended(version, tmp_path):
    shutil.copytree(STORED / version / "run", "run")
    before = json.loads(Path("run/metrics.json").read_text())["folds"]["1"]
    finished = call("train", "recipe=run/recipe.yaml", f"data.root={write_tu(tmp_path / 'tu')}", "folds=1,2", "out=run")
    assert finished.status == 0 and "1 of 2 models to train" in finished.err
    assert json.loads(Path("run/metrics.json").read_text())["folds"]["1"] == before
