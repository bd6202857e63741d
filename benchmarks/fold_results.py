"""Record the finished folds of runs that take hours, with the clips that they got wrong.

python benchmarks/fold_results.py NAME RUN [RUN ...]

Folds that were recorded under NAME before are kept. The mistakes let a later run be compared clip by clip.
"""

import csv
import sys
from pathlib import Path

from measuring import RESULTS, record

from audiograph.runtime.files import read_json
from audiograph.training.run_folder import fold_folders


def figures_of(fold):
    with fold.predictions.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    wrong = [Path(row["file"]).stem for row in rows if row["correct"] == "0"]
    seconds = sum(epoch["seconds"] for epoch in read_json(fold.history))
    return {"accuracy": round(1 - len(wrong) / len(rows), 4), "seconds": round(seconds), "wrong": " ".join(wrong)}


if __name__ == "__main__":
    name, *runs = sys.argv[1:]
    folds = read_json(path)["folds"] if (path := RESULTS / f"{name}.json").exists() else {}
    for fold in (fold for run in runs for fold in fold_folders(Path(run)) if fold.held_out.exists()):
        folds[fold.path.name.removeprefix("fold")] = figures_of(fold)
    print({fold: figures["accuracy"] for fold, figures in sorted(folds.items())})
    record(name, {"folds": dict(sorted(folds.items()))})
