"""The training loop, for audio and graphs, on one device or many."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from audiograph.config.recipe import Recipe
from audiograph.datasets.corpus import Corpus, Split
from audiograph.models.checkpoint import load_tensors, save_tensors
from audiograph.models.classifier import AudioClassifier, Classifier
from audiograph.models.device import compiled, uses_bfloat16
from audiograph.models.tensor_files import read_header
from audiograph.runtime.errors import InputError
from audiograph.runtime.memory import keep_freed_memory
from audiograph.training.encoded_scenes import EncodedScenes
from audiograph.training.examples import Examples, FrameExamples, GraphExamples, hold_out
from audiograph.training.objective import losses
from audiograph.training.optimizer import Optimizers
from audiograph.training.ranks import current_ranks
from audiograph.training.readout import refit_readout
from audiograph.training.rehearsal import KEPT_LR_FACTOR, RehearsalExamples
from audiograph.training.replay import ReplayedStep, Step
from audiograph.training.scene_examples import SceneExamples
from audiograph.training.start import starting_weights

SAVE_INTERVAL_SECONDS = 5
CURVE_POINTS = 5
EXCERPT_EPOCHS = 0.9  # as a share; the rest accustom the model to whole windows
SETTLING_BATCH, SETTLING_BATCHES = 64, 25

History = list[dict[str, float]]


def seed_for(*parts: int) -> int:
    return int(np.random.SeedSequence([abs(part) for part in parts]).generate_state(1)[0])


def examples_for(corpus: Corpus, model: Classifier, recipe: Recipe, fold: int) -> Examples:
    if not isinstance(model, AudioClassifier):
        return GraphExamples(corpus, model.device)
    if recipe.train.keep_classes and (start := starting_weights(recipe, fold)):
        return RehearsalExamples(corpus, model, recipe, start)
    if recipe.scenes.count:
        return EncodedScenes(corpus, model, recipe)
    return (SceneExamples if recipe.model.detect else FrameExamples)(corpus, model, recipe)


class Trainer:
    """Every epoch is seeded anew, so the state at an epoch's end is all that resuming needs."""

    def __init__(self, model: Classifier, recipe: Recipe, corpus: Corpus, split: Split, fold: int) -> None:
        self.model, self.corpus, self.split, self.fold = model, corpus, split, fold
        self.recipe, self.ranks = recipe, current_ranks()
        settings = self.recipe.train
        keep_freed_memory()
        self.examples = examples_for(corpus, model, recipe, fold - 1)
        if isinstance(self.examples, SceneExamples):
            self.examples.draw_from(split.train, corpus.rooms_of(fold - 1)[0], training=True)
        self.bfloat16 = uses_bfloat16(settings.precision, model.device)
        self.frozen = nn.Module()
        if isinstance(model, AudioClassifier) and settings.init != "scratch" and not settings.encoder_lr:
            self.frozen = model.frame_encoder.network.requires_grad_(False)
        if isinstance(model, AudioClassifier) and recipe.freezes_encoder:
            self.frozen = model.frame_encoder.requires_grad_(False)
        if isinstance(model, AudioClassifier) and settings.keep_classes:  # only the moment head is left to the steps
            parts = model.frame_encoder, model.graph_encoder, model.head, model.output
            self.frozen = nn.ModuleList(parts).requires_grad_(False)
            settings = settings.model_copy(update={"lr": settings.lr * KEPT_LR_FACTOR})
        self.optimizers = Optimizers(model, settings, self.bfloat16)
        self.history: History = []
        self.best: dict[str, Tensor] = {}  # weights at the best validation epoch, if there is validation data

        examples, chances = corpus.draw_chances(split.train, settings.balance)
        if not chances.any():
            raise InputError("every training clip is digital silence")
        self.train_indices, self.chances = torch.from_numpy(examples), torch.from_numpy(chances)
        draws = len(examples)
        if isinstance(self.examples, SceneExamples):  # hours of background make an epoch no longer
            draws = min(draws, 2 * int(corpus.targets[corpus.owners[examples]][:, self.examples.is_event].any(1).sum()))
        draws = max(draws, 2, (settings.min_steps - 1) * settings.batch_size + 1)
        self.rank_batch = max(2, min(settings.batch_size, draws) // self.ranks.size)
        self.steps = math.ceil(draws / (self.rank_batch * self.ranks.size))

        network: nn.Module = nn.parallel.DistributedDataParallel(model) if self.ranks.size > 1 else model
        mode = "reduce-overhead" if model.device.type == "cuda" else None
        self.network = compiled(network, mode=mode) if settings.compile else network
        self.update = self.new_update()

    def new_update(self) -> Step:
        return ReplayedStep(self.run_step) if self.can_replay() else self.run_step

    def can_replay(self) -> bool:
        # Transformers, DistributedDataParallel and an eigensolver all consult the host during a step.
        alone = self.network is self.model and not self.model.spec.backbone
        return alone and self.examples.index_device.type == "cuda" and not self.model.needs_eigensolver()

    def fit(self, state_file: Path, on_epoch: Callable[[int], object]) -> History:
        if state_file.exists():
            self.restore(state_file)
        saved = time.monotonic()
        for epoch in range(len(self.history), self.recipe.train.epochs):
            started = time.monotonic()
            record = self.train_epoch(epoch)
            if self.ranks.leads:
                record["seconds"] = time.monotonic() - started
                if epoch + 1 == self.recipe.train.epochs:
                    self.finish()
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
        self.frozen.eval()
        if self.examples.excerpt_frames and epoch >= int(EXCERPT_EPOCHS * self.recipe.train.epochs):
            self.take_whole_windows()
        batches = self.batches(epoch)
        torch.manual_seed(seed_for(self.recipe.seed, self.fold, epoch, self.ranks.rank + 1))
        records = [self.step(indices, epoch * self.steps + index) for index, indices in enumerate(batches)]
        means = torch.stack([torch.stack([record[name] for record in records]).mean() for name in records[0]])
        if self.ranks.size > 1:
            torch.distributed.all_reduce(means := means / self.ranks.size)
        # Read once an epoch: on a GPU, every look at a value stalls the queue.
        if not (means.isfinite().all() and self.model.output.weight.isfinite().all()):
            raise InputError(f"the loss became NaN in epoch {epoch + 1}; lower train.lr or the loss weights")
        return dict(zip(records[0], means.tolist(), strict=True))

    def take_whole_windows(self) -> None:
        self.examples.excerpt_frames, self.update = None, self.new_update()  # a replayed step has fixed shapes

    def step(self, indices: Tensor, step: int) -> dict[str, Tensor]:
        self.optimizers.schedule(step, self.steps * self.recipe.train.epochs)
        return self.update(indices)

    def run_step(self, indices: Tensor) -> dict[str, Tensor]:
        inputs, targets, marks = self.examples.batch(indices, augment=True)
        with torch.autocast("cuda" if targets.is_cuda else "cpu", torch.bfloat16, self.bfloat16, cache_enabled=False):
            output = self.network(*inputs)
        terms = losses(output, targets, self.recipe, self.model.spec.multi_label, marks)
        terms["loss"].backward()
        self.optimizers.step()
        return {name: term.detach() for name, term in terms.items()}

    def batches(self, epoch: int) -> Tensor:
        """This rank's example indices, (steps, members · batch): each member of an ensemble has its own order."""
        generator = torch.Generator().manual_seed(seed_for(self.recipe.seed, self.fold, epoch, 0))
        orders = [self.shuffled(generator) for _ in range(self.recipe.model.members)]
        return torch.cat(orders, dim=1).to(self.examples.index_device)

    def shuffled(self, generator: torch.Generator) -> Tensor:
        """(steps, batch). The last batch is filled from the first."""
        draws = self.steps * self.ranks.size * self.rank_batch
        if self.recipe.train.balance or self.corpus.weights is not None:
            chances = self.chances.cumsum(0)
            # Evenly spaced draws give every example its share without the luck of independent ones.
            marks = (torch.arange(draws) + torch.rand(1, generator=generator)).double() / draws * chances[-1]
            order = torch.searchsorted(chances, marks)[torch.randperm(draws, generator=generator)]
            order = order.clamp(max=len(self.train_indices) - 1)
        else:
            order = torch.randperm(len(self.train_indices), generator=generator)[
                torch.arange(draws) % len(self.train_indices)
            ]
        return self.train_indices[order].view(self.steps, self.ranks.size, self.rank_batch)[:, self.ranks.rank]

    def finish(self) -> None:
        drawn = self.train_indices[self.chances > 0]
        if isinstance(self.examples, RehearsalExamples):  # its norms go on describing the kept classes
            self.examples.fit_readout(drawn)
        elif self.recipe.train.settle_norms:
            self.settle_norms()
        if self.recipe.train.refit_readout:
            assert isinstance(self.examples, SceneExamples)
            refit_readout(self.examples, drawn)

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
        self.history = json.loads(read_header(path).metadata["history"])
        for key, tensor in load_tensors(path).items():
            part, name = key.split("/")
            parts[part][name] = tensor
        self.model.load_state_dict(parts["model"])
        self.optimizers.load_state_dict(parts["optimizers"])
        self.best = parts["best"]
