"""GPUs are scarce, so the script that measures one must not be what fails there."""

import json
import subprocess
import sys
from pathlib import Path

from helpers import REPOSITORY, write_esc50


def test_the_gpu_benchmark_runs_on_a_cpu():
    script, keys = REPOSITORY / "benchmarks/gpu.py", ("device=cpu", "train.epochs=1", "folds=1", "threads=1")
    line = [sys.executable, script, write_esc50(Path("esc50"), 16000), "scratch", "replayed", "predict", *keys]
    figures = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    for run in (figures["diffpool_replayed"], figures["eigenpool_replayed"]):
        assert run["folds"] == {"fold1": run["accuracy"]} and "epoch_seconds" in run
    assert "seconds" in figures["predict device=cpu"]
