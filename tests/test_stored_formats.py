"""What a release has stored must open in every later one. Add to `stored/`; never change what is there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import call, write_audio, write_tu

import audiograph
from audiograph.datasets.demo import synthesise

STORED = Path(__file__).parent / "stored"


def write_buzzes(root):
    """In whole numbers, so that the data's digest is the same on every machine."""
    for label, pitch in (("low", 300), ("high", 5000)):
        (root / label).mkdir(parents=True)
        for index in range(4):
            saw = np.arange(8000) * (pitch + 41 * index) % 2**15 - 2**14
            write_audio(root / label / f"{index}.wav", saw.astype(np.int16))
    return root


DATA_OF_RUN = {"v1": write_tu, "v2": write_buzzes}


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_checkpoint_gives_the_scores_it_gave(version):
    expected = json.loads((STORED / version / "scores.json").read_text())
    found = audiograph.load(STORED / version / "model.safetensors").classify(synthesise("siren", 99), 16000, top_k=5)
    assert len(expected) == 5 and dict(found.top) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_run_is_recognised_and_extended(version, tmp_path):
    shutil.copytree(STORED / version / "run", "run")
    before = json.loads(Path("run/metrics.json").read_text())["folds"]["1"]
    data = DATA_OF_RUN[version](tmp_path / "data")
    finished = call("train", "recipe=run/recipe.yaml", f"data.root={data}", "folds=1,2", "out=run")
    assert finished.status == 0 and "1 of 2 models to train" in finished.err
    assert json.loads(Path("run/metrics.json").read_text())["folds"]["1"] == before
