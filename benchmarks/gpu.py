"""The CUDA path within ten minutes on one GPU: its tests, five folds with each pooling, and `predict`.

python benchmarks/gpu.py ESC50_FOLDER SCRATCH_FOLDER [PART ...] [key=value ...]

PART is tests, replayed, compiled or predict (default: all). Keys go to `train`, so that
`device=cpu train.epochs=1 folds=1` tries the script without a GPU. The figures are printed as JSON, and recorded
only from a GPU without keys. The exit status is 1 if a part failed.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import torch
from measuring import record

from audiograph.runtime.files import read_json

REPOSITORY = Path(__file__).parent.parent
SECONDS = {"tests": 120, "replayed": 90, "compiled": 120, "predict": 20}  # the limit of each command in a part


def timed(part, *arguments):
    started = time.perf_counter()
    try:
        done = subprocess.run([sys.executable, "-m", *map(str, arguments)], capture_output=True, timeout=SECONDS[part])
    except subprocess.TimeoutExpired:
        return {"failed": f"over {SECONDS[part]} s"}
    seconds = round(time.perf_counter() - started, 1)
    last_line = (done.stdout if part == "tests" else done.stderr).decode().strip().rpartition("\n")[2]
    if done.returncode:
        return {"failed": last_line}
    return {"seconds": seconds} | ({"outcome": last_line} if part == "tests" else {})  # skipped is not passed


def five_folds(part, esc50, out, keys):
    """A run that fails or overruns still reports the folds that it finished."""
    keys = ["recipe=esc50", f"data.root={esc50}", "final=false", f"train.compile={part == 'compiled'}", *keys]
    figures = timed(part, "audiograph.train", *keys, f"out={out}")
    histories = {path.parent.name: read_json(path) for path in sorted(out.glob("fold*/history.json"))}
    if histories:
        figures["folds"] = {fold: history[-1]["test_accuracy"] for fold, history in histories.items()}
        figures["epoch_seconds"] = statistics.median(epoch["seconds"] for epoch in chain(*histories.values()))
    if "seconds" in figures:
        figures["accuracy"] = read_json(out / "metrics.json")["accuracy"]
    return figures


def main(esc50, scratch, parts, keys):
    device = next((key for key in keys if key.startswith("device=")), "device=cuda")
    figures = {"gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None, "keys": keys}
    if "tests" in parts:
        figures["tests"] = timed("tests", "pytest", "-q", REPOSITORY / "tests/training/test_devices.py")
    for part in ("replayed", "compiled"):
        for pool in ("diffpool", "eigenpool") if part in parts else ():
            name = f"{pool}_{part}"
            figures[name] = five_folds(part, esc50, scratch / name, [device, f"model.pool={pool}", *keys])
    for place in dict.fromkeys((device, "device=cpu")) if "predict" in parts else ():
        figures[f"predict {place}"] = timed("predict", "audiograph.predict", f"input={esc50 / 'audio'}", place)
    return figures


if __name__ == "__main__":
    esc50, scratch, *rest = sys.argv[1:]
    keys, parts = [word for word in rest if "=" in word], [word for word in rest if "=" not in word]
    Path(scratch).mkdir(parents=True, exist_ok=True)
    if unknown := set(parts) - set(SECONDS):
        raise SystemExit(f"no part is called {unknown.pop()}; there are {', '.join(SECONDS)}")
    with tempfile.TemporaryDirectory(dir=scratch) as runs:  # a finished run would not be trained again
        figures = main(Path(esc50), Path(runs), parts or SECONDS, keys)
    print(json.dumps(figures, indent=1))
    if figures["gpu"] and not keys:
        record("gpu", figures)
    raise SystemExit(any("failed" in part for part in figures.values() if isinstance(part, dict)))
