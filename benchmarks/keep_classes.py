"""What `train.keep_classes=true` learns and forgets: fold 1 of an everyday run is taught new classes.

python benchmarks/keep_classes.py DATA_FOLDER EVERYDAY_RUN SCRATCH_FOLDER [key=value ...]
"""

import sys
from pathlib import Path

import numpy as np
from everyday import OFFICE, UNKNOWN, labels_of
from held_out import fold_clips, fold_model, samples_of
from measuring import record
from mixing import event_f1, sequence
from own_detector import clips_of, train

LESSONS = {"two new classes": ("kitchen20", UNKNOWN[:2]), "ten new classes": ("kitchen20", UNKNOWN)}


def accuracy(model, clips, **options):
    return round(float(np.mean(np.equal(labels_of(model, clips, **options), [label for _, label in clips]))), 4)


def f1(model, clips):
    return round(event_f1(model, *sequence(clips, (1, 2), np.random.default_rng(1))), 4)


def main(data, everyday, scratch, keys):
    old = fold_clips(data / "esc50-16k", 1)

    def on_old_classes(model):
        figures = {"esc50": accuracy(model, old), "esc50_forced": accuracy(model, old, threshold=0)}
        return figures | {"office_f1": f1(model, [clip for clip in old if clip[1] in OFFICE])}

    figures = {"before": on_old_classes(fold_model(everyday, 1))}
    for number, (lesson, (name, classes)) in enumerate(LESSONS.items()):
        clips, run = clips_of(data, name, classes), scratch / f"kept{number}"
        rows = [(clip.source.audio, clip.labels[0], clip.fold) for clip in clips]
        train(rows, run, f"train.init={everyday}", "train.keep_classes=true", "folds=1", *keys)
        model, new = fold_model(run, 1), [(samples_of(clip), clip.labels[0]) for clip in clips if clip.fold == 1]
        figures[lesson] = on_old_classes(model) | {
            "new_classes": accuracy(model, new),
            "new_f1": f1(model, new),
            "new_clips": len(new),
        }
    return figures


if __name__ == "__main__":
    figures = main(*(Path(path).absolute() for path in sys.argv[1:4]), sys.argv[4:])
    print(figures)
    record("keep_classes", figures)
