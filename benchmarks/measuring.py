"""Shared by the benchmarks: timing, and recording a result with its hardware."""

import os
import platform
import re
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

from audiograph.runtime.files import write_json
from audiograph.runtime.jobs import usable_cores

RESULTS = Path(__file__).parent / "results"


def record(name, figures):
    about = Path("/proc/cpuinfo").read_text()
    # A virtual machine's model name may say no more than "AMD EPYC".
    cpu, family = (re.search(rf"{field}\s*: (.*)", about) for field in ("model name", "cpu family"))
    machine = {
        "cpu": cpu[1] if cpu else platform.machine(),
        "family": family and family[1],
        "instructions": [name for name in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if name in about.split()],
        "cores": usable_cores(),
        "torch": version("torch"),
    }
    write_json(RESULTS / f"{name}.json", {"machine": machine, **figures})


def side_by_side(functions, rounds=7):
    """The best seconds of each function. They take turns, so that a busy moment hits them all."""
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(rounds):
        for name, function in functions.items():
            started = time.perf_counter()
            function()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def run_process(*command, checkout=None):
    """Seconds and peak MiB of a whole process. The peak is never below the size of this one.

    It runs within `checkout`, where `python -m` looks first.
    """
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return {"seconds": round(time.perf_counter() - started, 2), "peak_mib": round(usage.ru_maxrss / 1024)}
