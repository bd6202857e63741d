"""Clips per second of `train`, beside a plain loop over the same model whose DataLoader decodes each clip.

python benchmarks/training_speed.py ESC50_FOLDER [OTHER_CHECKOUT]

With another checkout, it instead sets float32 training in this one against that in the other. To time the
kernels of a CPU that ends at AVX2 on a newer one, set ATEN_CPU_CAPABILITY=avx2 and ONEDNN_MAX_CPU_ISA=AVX2.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import soundfile
import soxr
import torch
from measuring import record, run_process

from audiograph.audio.augment import Augmenter
from audiograph.config.lookup import load_recipe
from audiograph.runtime.files import read_json
from audiograph.runtime.jobs import usable_cores
from audiograph.training.objective import losses
from audiograph.training.setup import initial_model, prepare

EPOCHS, PLAIN_STEPS, TRAINING_CLIPS = 3, 25, 1600


class DecodingDataset(torch.utils.data.Dataset):
    def __init__(self, corpus, model, recipe):
        self.corpus, self.frontend = corpus, model.frontend
        self.augmenter = Augmenter(recipe.augment, model.frontend(torch.randn(8, 80000)))

    def __len__(self):
        return len(self.corpus.clips)

    def __getitem__(self, index):
        samples, rate = soundfile.read(self.corpus.clips[index].source.audio, dtype="float32")
        frames = self.frontend(torch.from_numpy(soxr.resample(samples, rate, 16000)[None, :80000]))
        augmented = self.augmenter(frames, torch.tensor(self.corpus.targets[[index]]).float())
        return augmented.frames[0], augmented.targets[0]


def plain_loop(corpus, spec, recipe, loader_workers):
    """float32 and AdamW, on all cores."""
    model = initial_model(spec, recipe).train()
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(
        DecodingDataset(corpus, model, recipe), 32, shuffle=True, num_workers=loader_workers
    )
    for step, (frames, targets) in enumerate(loader, -3):
        if step == 0:
            started = time.perf_counter()
        if step == PLAIN_STEPS:
            return round(32 * PLAIN_STEPS / (time.perf_counter() - started))
        losses(model(frames), targets, recipe, False)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()


def command(root, folds, *more_keys, checkout=None):
    """Summed over the folds that train at once, in an epoch after the first."""
    with tempfile.TemporaryDirectory() as out:
        keys = ("recipe=esc50", f"data.root={root}", f"folds={folds}", f"train.epochs={EPOCHS}", f"out={out}")
        run_process(sys.executable, "-m", "audiograph.train", *keys, *more_keys, checkout=checkout)
        epochs = [read_json(path)[-2] for path in Path(out).glob("fold*/history.json")]
    return round(sum(TRAINING_CLIPS / epoch["seconds"] for epoch in epochs))


def against_checkout(root, other):
    """Two folds at once; the median of three turns each."""
    checkouts = Path(__file__).parent.parent, other
    turns = [[command(root, "1,2", "train.precision=float32", checkout=path) for path in checkouts] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return {"clips_per_second": {"this": ours, "other": theirs}, "speed_up": round(ours / theirs, 2)}


def against_plain_loop(root):
    recipe = load_recipe("esc50", {"data.root": root})
    corpus, spec = prepare(recipe, None, torch.device("cpu"))
    figures = {
        f"plain_{workers}_loader_workers": plain_loop(corpus, spec, recipe, workers) for workers in (0, usable_cores())
    }
    figures |= {"train_one_fold": command(root, "1"), "train_two_folds": command(root, "1,2")}
    return {"audio": corpus.clips[0].source.audio.suffix, "clips_per_second": figures}


if __name__ == "__main__":
    root, *other = (Path(argument).absolute() for argument in sys.argv[1:])
    figures = against_checkout(root, *other) if other else against_plain_loop(root)
    print(figures)
    kernels = torch.backends.cpu.get_cpu_capability().lower()
    record(f"training_float32_{kernels}" if other else "training_speed", figures)
