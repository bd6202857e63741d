"""Fitting a detector's window readout on clean clips, with the rest of the model fixed.

In scenes, steady noise is nearly always the background, so the readout learns to call rain and engines nothing, even
where they are alone. Its features tell them apart well enough for a linear layer that weighs all classes alike.
"""

import torch
from torch import Tensor, nn

from audiograph.models.classifier import append_null_logit
from audiograph.training.scene_examples import MIXING_BATCH, SceneExamples

MOST_WINDOWS, NOISE_BATCHES = 16384, 32
PENALTY = 0.01  # on the squared weights of standardised features
ITERATIONS = 40
LEAST_SPREAD = 0.1  # of the mean, so that a nearly dead feature is not blown up


@torch.no_grad()
def refit_readout(examples: SceneExamples, indices: Tensor) -> None:
    """Each class, the negatives and synthetic noise count alike, however many windows they have."""
    model = examples.model.eval()
    indices = some_of(indices).to(examples.index_device)
    clips = window_features(examples, indices)
    noise = torch.cat([model.head(model(examples.noise_alone()).embedding) for _ in range(NOISE_BATCHES)])
    of_noise = (~examples.event_columns).float().expand(len(noise), -1)  # the background class, if there is one
    weights = torch.cat([balanced(examples.targets_of(indices)), balanced(of_noise)])
    model.output.weight.zero_()
    model.output.bias.zero_()
    regress(model.output, torch.cat([clips, noise]), weights, torch.ones_like(weights[0]), clips, PENALTY)


def some_of(indices: Tensor) -> Tensor:
    return indices[torch.randperm(len(indices))[:MOST_WINDOWS]]


def window_features(examples: SceneExamples, indices: Tensor) -> Tensor:
    """What the output layer reads."""
    model = examples.model
    return torch.cat([model.head(model(examples.frames_of(part)).embedding) for part in indices.split(MIXING_BATCH)])


def balanced(targets: Tensor) -> Tensor:
    """(windows, C + 1), where the last column is for no class. Each column in use sums to 1."""
    completed = torch.cat([targets, (1 - targets.sum(1, keepdim=True)).clamp(min=0)], dim=1)
    return completed / completed.sum(0).clamp(min=1)


@torch.no_grad()
def regress(layer: nn.Linear, features: Tensor, weights: Tensor, free: Tensor, usual: Tensor, penalty: float) -> None:
    """Add to `layer` what softmax regression finds for the `free` (C + 1,) logits. `weights` are (windows, C + 1).

    Features are standardised by those of the `usual` windows.
    """
    mean, spread = usual.mean(0), usual.std(0, correction=0)
    spread = spread.clamp(min=LEAST_SPREAD * spread.mean()) + 1e-6
    standard, start = nn.functional.pad((features - mean) / spread, (0, 1), value=1), append_null_logit(layer(features))
    change = standard.new_zeros(len(free), standard.shape[1], requires_grad=True)  # the last column is the bias
    optimizer = torch.optim.LBFGS([change], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        fit = (weights * (start + standard @ change.T * free).log_softmax(1)).sum() / weights.sum()
        (value := penalty * change[:, :-1].square().sum() - fit).backward()
        return value

    optimizer.step(loss)
    relative = change[:-1] - change[-1]  # the logit of no class stays 0
    layer.weight.add_(matrix := relative[:, :-1] / spread)
    layer.bias.add_(relative[:, -1] - matrix @ mean)
