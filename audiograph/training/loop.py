"""The training loop, for audio and graphs, on one device or many."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, Split
from audiograph.graph.losses import entropy_loss, link_loss
from audiograph.models.checkpoint import save_tensors
from audiograph.models.classifier import Classifier, Output, class_loss, smoothed
from audiograph.models.device import uses_bfloat16
from audiograph.models.poolings import POOLINGS
from audiograph.runtime.errors import InputError
from audiograph.training.examples import examples_for, hold_out
from audiograph.training.optimizer import Optimizers
from audiograph.training.ranks import current_ranks

SAVE_INTERVAL_SECONDS = 5
CURVE_POINTS = 5
SETTLING_BATCH, SETTLING_BATCHES = 64, 25

History = list[dict[str, float]]


def losses(output: Output, targets: Tensor, recipe: Recipe, multi_label: bool) -> dict[str, Tensor]:
    """Each term in use before weighting, and their weighted sum as `loss`."""
    settings = recipe.loss
    terms = {"class": class_loss(output.logits, smoothed(targets, settings.smoothing), multi_label)}
    total = terms["class"]
    levels = output.levels if POOLINGS[recipe.model.pool].learns_assignment else []
    if settings.link and levels:
        per_level = [
            link_loss(pooled.assignment, graph.adj, graph.mask, settings.link_form, settings.adj_hop, pooled.graph.adj)
            for graph, pooled in levels
        ]
        terms["link"] = torch.stack(per_level).sum(0).mean()
        total = total + settings.link * terms["link"]
    if settings.entropy and levels:
        per_level = [entropy_loss(pooled.assignment, graph.mask) for graph, pooled in levels]
        terms["entropy"] = torch.stack(per_level).sum(0).mean()
        total = total + settings.entropy * terms["entropy"]
    return {"loss": total} | terms


def seed_for(*parts: int) -> int:
    return int(np.random.SeedSequence([abs(part) for part in parts]).generate_state(1)[0])


class Trainer:
    """Every epoch is seeded anew, so the state at an epoch's end is all that resuming needs."""

    def __init__(self, model: Classifier, recipe: Recipe, corpus: Corpus, split: Split, fold: int) -> None:
        self.model, self.corpus, self.split, self.fold = model, corpus, split, fold
        self.recipe, self.ranks = recipe, current_ranks()
        settings = self.recipe.train
        self.examples = examples_for(corpus, model, recipe)
        self.bfloat16 = uses_bfloat16(settings.precision, model.device)
        self.optimizers = Optimizers(model, settings, self.bfloat16)
        self.history: History = []
        self.best: dict[str, Tensor] = {}  # weights at the best validation epoch, if there is validation data

        examples = corpus.examples_of(split.train)
        self.train_indices = torch.from_numpy(examples[corpus.audible[examples]])
        if not len(self.train_indices):
            raise InputError("every training clip is digital silence")
        self.rank_batch = max(2, min(settings.batch_size, len(self.train_indices)) // self.ranks.size)
        self.steps = math.ceil(len(self.train_indices) / (self.rank_batch * self.ranks.size))

        network: nn.Module = nn.parallel.DistributedDataParallel(model) if self.ranks.size > 1 else model
        mode = "reduce-overhead" if model.device.type == "cuda" else None
        self.network = torch.compile(network, mode=mode) if settings.compile else network

    def fit(self, state_file: Path, on_epoch: Callable[[int], object]) -> History:
        if state_file.exists():
            self.restore(state_file)
        saved = time.monotonic()
        for epoch in range(len(self.history), self.recipe.train.epochs):
            started = time.monotonic()
            record = self.train_epoch(epoch)
            if self.ranks.leads:
                record["seconds"] = time.monotonic() - started
                if self.recipe.train.settle_norms and epoch + 1 == self.recipe.train.epochs:
                    self.settle_norms()
                self.history.append({"epoch": epoch + 1} | record | self.measure(epoch))
                if time.monotonic() - saved > SAVE_INTERVAL_SECONDS:
                    self.save(state_file)
                    saved = time.monotonic()
                on_epoch(epoch + 1)
        if self.best:
            self.model.load_state_dict(self.best)
        self.model.eval()
        return self.history

    def train_epoch(self, epoch: int) -> dict[str, float]:
        self.model.train()
        batches = self.batches(epoch)
        torch.manual_seed(seed_for(self.recipe.seed, self.fold, epoch, self.ranks.rank + 1))
        records = [self.step(indices, epoch * self.steps + index) for index, indices in enumerate(batches)]
        means = torch.stack([torch.stack(list(record.values())) for record in records]).mean(0)
        if self.ranks.size > 1:
            torch.distributed.all_reduce(means := means / self.ranks.size)
        # Read once an epoch: on a GPU, every look at a value stalls the queue.
        if not (means.isfinite().all() and self.model.output.weight.isfinite().all()):
            raise InputError(f"the loss became NaN in epoch {epoch + 1}; lower train.lr or the loss weights")
        return dict(zip(records[0], means.tolist(), strict=True))

    def step(self, indices: Tensor, step: int) -> dict[str, Tensor]:
        inputs, targets = self.examples.batch(indices, augment=True)
        with torch.autocast("cuda" if targets.is_cuda else "cpu", torch.bfloat16, enabled=self.bfloat16):
            output = self.network(*inputs)
        terms = losses(output, targets, self.recipe, self.model.spec.multi_label)
        terms["loss"].backward()
        self.optimizers.step(step, self.steps * self.recipe.train.epochs)
        return {name: term.detach() for name, term in terms.items()}

    def batches(self, epoch: int) -> Tensor:
        """This rank's example indices, (steps, batch). The last batch is filled from the first."""
        generator = torch.Generator().manual_seed(seed_for(self.recipe.seed, self.fold, epoch, 0))
        draws = self.steps * self.ranks.size * self.rank_batch
        if self.recipe.train.balance:
            targets = torch.from_numpy(self.corpus.targets[self.corpus.owners[self.train_indices.numpy()]])
            chances = (targets / targets.sum(0).clamp(min=1)).amax(1).double().cumsum(0)
            # Evenly spaced draws give every example its share without the luck of independent ones.
            marks = (torch.arange(draws) + torch.rand(1, generator=generator)).double() / draws * chances[-1]
            order = torch.searchsorted(chances, marks)[torch.randperm(draws, generator=generator)]
            order = order.clamp(max=len(self.train_indices) - 1)
        else:
            order = torch.randperm(len(self.train_indices), generator=generator)[
                torch.arange(draws) % len(self.train_indices)
            ]
        indices = self.train_indices[order].view(self.steps, self.ranks.size, self.rank_batch)[:, self.ranks.rank]
        return indices.to(self.examples.index_device)

    @torch.no_grad()
    def settle_norms(self) -> None:
        """Running statistics describe mixed and masked clips, which is not what the model will hear."""
        norms = [module for module in self.model.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        order = self.train_indices[torch.randperm(len(self.train_indices))][: SETTLING_BATCH * SETTLING_BATCHES]
        if len(order) < 2:
            return
        for seen, indices in enumerate(order.tensor_split(math.ceil(len(order) / SETTLING_BATCH))):
            for norm in norms:
                norm.momentum = 1 / (seen + 1)  # a plain mean over the batches
            self.model(*self.examples.batch(indices.to(self.examples.index_device)).inputs)

    def measure(self, epoch: int) -> dict[str, float]:
        """Validation data picks the epoch. The test fold is looked at only to draw the curve."""
        record, epochs = {}, self.recipe.train.epochs
        if len(self.split.validation):
            accuracy = record["validation_accuracy"] = self.accuracy_on(self.split.validation)
            if all(accuracy >= earlier["validation_accuracy"] for earlier in self.history):
                self.best = {name: weight.clone() for name, weight in self.model.state_dict().items()}
        elif len(self.split.test) and (epochs - 1 - epoch) % math.ceil(epochs / CURVE_POINTS) == 0:
            record["test_accuracy"] = self.accuracy_on(self.split.test)
        return record

    def accuracy_on(self, items: np.ndarray) -> float:
        return hold_out(self.model, self.examples, items).decisions(self.model.spec, self.corpus.targets).accuracy

    def save(self, path: Path) -> None:
        parts = {"model": self.model.state_dict(), "optimizers": self.optimizers.state_dict(), "best": self.best}
        tensors = {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}
        save_tensors(path, tensors, {"history": json.dumps(self.history)})

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = {"model": {}, "optimizers": {}, "best": {}}
        with safe_open(path, "pt") as file:
            self.history = json.loads(file.metadata()["history"])
            for key in file.keys():  # noqa: SIM118  (not a dict)
                part, name = key.split("/")
                parts[part][name] = file.get_tensor(key).clone()
        self.model.load_state_dict(parts["model"])
        self.optimizers.load_state_dict(parts["optimizers"])
        self.best = parts["best"]
