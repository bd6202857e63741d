import os
from pathlib import Path

import pytest
import torch
from helpers import call

from audiograph.datasets.demo import write_demo


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["AUDIOGRAPH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)  # the tensors here are too small to gain from more


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Class folders in `train`, unseen sounds in `new`."""
    root = tmp_path_factory.mktemp("demo")
    write_demo(root)
    return root


@pytest.fixture(scope="session")
def demo_run(demo, tmp_path_factory, private_cache):
    out = tmp_path_factory.mktemp("run")
    assert call("train", "recipe=demo", f"data.root={demo / 'train'}", f"out={out}").status == 0
    return out


@pytest.fixture(scope="session")
def checkpoint(demo_run):
    return demo_run / "final" / "model.safetensors"


@pytest.fixture(scope="session")
def detector_run(demo, tmp_path_factory, private_cache):
    out = tmp_path_factory.mktemp("detector")
    keys = ["model.detect=true", "model.learned_layers=1", "model.moment_width=64", "train.min_steps=8", "folds=1"]
    assert call("train", "recipe=demo", f"data.root={demo / 'train'}", *keys, f"out={out}").status == 0
    return out


@pytest.fixture(scope="session")
def detector(detector_run):
    return detector_run / "fold1" / "model.safetensors"


@pytest.fixture(scope="session")
def real_data():
    if "AUDIOGRAPH_TEST_DATA" not in os.environ:
        pytest.skip("AUDIOGRAPH_TEST_DATA does not name a folder with esc50-16k, ENZYMES and field")
    return Path(os.environ["AUDIOGRAPH_TEST_DATA"])
