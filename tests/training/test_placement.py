"""Decisions about GPUs and clusters, which need neither."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from audiograph.config.running import Experiment
from audiograph.graph.graph import full_precision
from audiograph.models.device import choose_device, compiled
from audiograph.runtime.errors import InputError
from audiograph.runtime.jobs import call_in_folder, ray_needs
from audiograph.training.folds import local_device, resources_for

INTERRUPTED_AT_THE_START = """
import multiprocessing, os, signal, sys, time
from audiograph.runtime.jobs import run_jobs
if __name__ != "__main__":  # a worker that is still importing; Ctrl-C reaches it and its parent
    os.kill(os.getpid(), signal.SIGINT)
    if multiprocessing.current_process().name.endswith("-1"):
        os.kill(os.getppid(), signal.SIGINT)
else:
    try:
        list(run_jobs(time.sleep, [30, 30], workers=2))
    except KeyboardInterrupt:
        sys.exit(130)
"""


@pytest.fixture
def gpus(monkeypatch):
    """The compute capabilities of pretended GPUs."""
    found = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(found))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(found))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: found[index])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Old GPU")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    return found


@pytest.mark.parametrize(
    ("found", "chosen"),
    [([], "cpu"), ([(7, 0)], "cpu"), ([(8, 9)], "cuda"), ([(13, 0)], "cuda"), ([(6, 1), (9, 0)], "cuda:1")],
)
def test_auto_takes_only_a_gpu_that_torch_has_kernels_for(gpus, found, chosen):
    gpus += found
    assert str(choose_device("auto")) == chosen and torch.backends.cudnn.allow_tf32 == (chosen == "cpu")


def test_cuda_says_why_a_gpu_cannot_be_used(gpus):
    gpus.append((7, 0))
    with pytest.raises(InputError, match=r"no kernels for the Old GPU \(sm_70\)"):
        choose_device("cuda")


def test_float32_regions_stay_float32_in_a_compiled_backward_pass():
    class Exact(torch.nn.Linear):
        def forward(self, x):
            with full_precision(x):
                return super().forward(x)

    layer, x = Exact(8, 8), torch.randn(4, 8)
    gradients = []
    for network in (layer, compiled(layer, backend="aot_eager")):
        with torch.autocast("cpu", torch.bfloat16):
            y = network(x)
        gradients += torch.autograd.grad(y.square().sum(), layer.weight)
    torch.testing.assert_close(*gradients)


def test_a_ray_job_reserves_what_it_uses():
    nodes = [{"CPU": 16}, {"CPU": 8, "GPU": 2}]
    assert ray_needs(nodes, "cpu", 12) == {"num_cpus": 12, "num_gpus": 0, "max_calls": 0}
    assert ray_needs(nodes, "auto", 2) == {"num_cpus": 2, "num_gpus": 1, "max_calls": 0}
    assert ray_needs(nodes[:1], "auto", 1)["num_gpus"] == 0
    for cause, asked in {"has no GPU": (nodes[:1], "cuda", 1), "has 8 cores": (nodes, "cuda", 12)}.items():
        with pytest.raises(InputError, match=cause):
            ray_needs(*asked)


def test_a_driver_needs_no_gpu_and_lends_no_threads(gpus):
    how = Experiment(recipe="demo", device="cuda", cluster="auto")
    assert local_device(how).type == "cpu"
    assert (resources_for(how, 1).threads, resources_for(how, 1).device) == (1, "cuda")


def test_a_ray_job_reads_relative_paths_as_the_driver_does(tmp_path):
    (driver := tmp_path / "driver").mkdir()
    assert call_in_folder(driver, os.path.abspath, "a.wav") == str(driver / "a.wav") and Path.cwd() == tmp_path


def test_ctrl_c_while_workers_start_prints_no_traceback():
    Path("job.py").write_text(INTERRUPTED_AT_THE_START)
    finished = subprocess.run([sys.executable, "job.py"], capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (130, "")
