"""Local workers, torchrun and Ray, with real processes."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import call, read_csv, same_weights, spawn, wait_for

EVERY_RANK_SAVES = """
import os, sys, torch
from safetensors.torch import save_file
from audiograph import train
from audiograph.training.loop import Trainer
fit = Trainer.fit
def saving(self, *arguments):
    history = fit(self, *arguments)
    weights = {name: weight.detach().contiguous() for name, weight in self.model.named_parameters()}
    save_file(weights, f"weights{os.environ['RANK']}")
    save_file({"indices": self.batches(0).contiguous()}, f"indices{os.environ['RANK']}")
    return history
Trainer.fit = saving
sys.exit(train.execute(train.run, sys.argv[1:]))
"""


@pytest.fixture
def arguments(demo, demo_run):
    """Those of `demo_run`."""
    return ["recipe=demo", f"data.root={demo / 'train'}", "out=run"]


def assert_like(demo_run):
    assert all(
        same_weights(f"run/{part}/model.safetensors", demo_run / part / "model.safetensors")
        for part in ("fold1", "fold2", "final")
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_parallel_workers_die_with_a_killed_run_which_resumes_to_the_same_result(arguments, demo_run):
    running = spawn("train", *arguments, "workers=2")
    wait_for(Path("run/fold1/epochs_done").exists)
    running.kill()
    running.communicate(timeout=10)  # returns only once no worker holds the pipes
    assert not Path("run/metrics.json").exists()
    assert call("train", *arguments, "workers=2").status == 0
    assert_like(demo_run)


def test_torchrun_keeps_ranks_equal_and_one_of_them_writes(arguments):
    Path("job.py").write_text(EVERY_RANK_SAVES)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    line = [*launcher, f"--master-port={free_port()}", "job.py", *arguments, "folds=1", "device=cpu", "loss.link=1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    finished = subprocess.run(line, capture_output=True, text=True, env=os.environ | loopback)
    assert finished.returncode == 0, finished.stderr
    assert same_weights("weights0", "weights1") and not same_weights("indices0", "indices1")
    files = [row["file"] for row in read_csv("run/fold1/predictions.csv")]
    assert len(files) == len(set(files)) == 60 and finished.stderr.count("report: ") == 1
    assert json.loads(Path("run/metrics.json").read_text())["accuracy"] > 0.9


@pytest.fixture
def ray_cluster(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray to loopback
    # Even with reporting off, Ray asks cloud metadata services who hosts it, unless it finds this file.
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    port = free_port()
    options = ["--head", "--block", "--node-ip-address=127.0.0.1", f"--port={port}", "--num-cpus=2"]
    options += ["--include-dashboard=false", "--disable-usage-stats", "--object-store-memory=100000000"]
    with Path("ray.log").open("w") as log:
        head = subprocess.Popen(
            [Path(sys.executable).with_name("ray"), "start", *options], stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_for(lambda: "Ray runtime started" in Path("ray.log").read_text() or head.poll() is not None)
        assert head.poll() is None, Path("ray.log").read_text()
        yield f"127.0.0.1:{port}"
    finally:
        head.terminate()
        time.sleep(1)
        with suppress(ProcessLookupError):
            os.killpg(head.pid, signal.SIGKILL)
        head.wait()


def test_ray_gives_the_local_result_even_after_a_worker_is_killed(ray_cluster, arguments, demo, demo_run, checkpoint):
    running = spawn("train", *arguments, f"cluster={ray_cluster}")
    progress = Path("run/fold1/epochs_done")
    words = wait_for(lambda: running.poll() is not None or (progress.exists() and progress.read_text().split()))
    assert running.poll() is None, running.communicate()[1].decode()
    os.kill(int(words[1]), signal.SIGKILL)
    _, messages = running.communicate(timeout=120)
    assert running.returncode == 0, messages
    assert_like(demo_run)

    predicting = [f"input={demo / 'new'}", f"checkpoint={checkpoint}", "mode=events"]
    remote, _ = spawn("predict", *predicting, f"cluster={ray_cluster}").communicate(timeout=120)
    assert remote.decode() == call("predict", *predicting).out
