"""A model's verdicts on items that it did not train on, by the rules that prediction follows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file

from audiograph.config.blueprint import Blueprint
from audiograph.inference.results import ScoredWindow
from audiograph.inference.verdicts import Judge
from audiograph.models.checkpoint import save_tensors
from audiograph.models.classifier import Classifier, to_scores
from audiograph.training.examples import Examples
from audiograph.training.metrics import Verdicts, verdicts_of

EVALUATION_BATCH = 16


class HeldOut(NamedTuple):
    logits: np.ndarray  # (windows, C)
    owners: np.ndarray  # (windows,) ascending
    audible: np.ndarray  # (windows,)

    @property
    def items(self) -> np.ndarray:
        return np.unique(self.owners)

    def verdicts(self, blueprint: Blueprint, targets: np.ndarray, temperature: float = 1) -> Verdicts:
        """`targets` are those of the whole corpus."""
        scores = to_scores(torch.tensor(self.logits), blueprint.multi_label, temperature).numpy()
        judge, no_embedding = Judge(blueprint), np.zeros(0)
        merged = [
            judge.merge(ScoredWindow(0, 0, window, no_embedding) for window in windows).scores
            for windows in np.split(scores * self.audible[:, None], np.flatnonzero(np.diff(self.owners)) + 1)
        ]
        return verdicts_of(judge, np.stack(merged), targets[self.items])

    def save(self, path: Path) -> None:
        save_tensors(path, {name: torch.from_numpy(array) for name, array in self._asdict().items()})

    @classmethod
    def load(cls, path: Path) -> "HeldOut":
        return cls(**load_file(path))


@torch.no_grad()
def hold_out(model: Classifier, examples: Examples, items: np.ndarray) -> HeldOut:
    model.eval()
    chosen = examples.corpus.examples_of(items)
    batches = torch.from_numpy(chosen).to(examples.index_device).split(EVALUATION_BATCH)
    logits = torch.cat([model(*examples.batch(indices).inputs).logits for indices in batches])
    return HeldOut(logits.cpu().numpy(), examples.corpus.owners[chosen], examples.corpus.audible[chosen])


def accuracy_on(model: Classifier, examples: Examples, items: np.ndarray) -> float:
    return hold_out(model, examples, items).verdicts(model.blueprint, examples.corpus.targets).accuracy
