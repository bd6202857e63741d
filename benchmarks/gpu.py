"""The CUDA path within ten minutes on one GPU: its tests, five folds with each pooling, and `predict`.

python benchmarks/gpu.py ESC50_FOLDER SCRATCH_FOLDER [PART ...] [key=value ...]

PART is tests, replayed, compiled or predict (default: all). Keys go to `train`, so that
`device=cpu train.epochs=1 folds=1` tries the script without a GPU.
"""

import subprocess
import sys
import time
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
    last_line = (done.stderr or done.stdout).decode().strip().rpartition("\n")[2]
    return {"failed": last_line} if done.returncode else {"seconds": round(time.perf_counter() - started, 1)}


def five_folds(part, esc50, out, keys):
    keys = ["recipe=esc50", f"data.root={esc50}", "final=false", f"train.compile={part == 'compiled'}", *keys]
    figures = timed(part, "audiograph.train", *keys, f"out={out}", "overwrite=true")
    if "seconds" in figures:
        metrics = read_json(out / "metrics.json")
        figures["accuracy"] = metrics["accuracy"]
        figures["folds"] = {fold: part["accuracy"] for fold, part in metrics["folds"].items()}
        figures["epoch_seconds"] = min(epoch["seconds"] for epoch in read_json(out / "fold1" / "history.json"))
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
    figures = main(Path(esc50), Path(scratch), parts or SECONDS, keys)
    print(figures)
    if figures["gpu"]:
        record("gpu", figures)
