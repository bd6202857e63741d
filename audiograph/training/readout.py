"""Fitting a detector's window readout again, on clean clips.

In scenes, steady noise is nearly always the background, so the readout learns to call rain and engines nothing, even
where they are alone. Its features tell them apart well enough for a linear layer that weighs all classes alike.
"""

import torch
from torch import Tensor

from audiograph.training.scene_examples import MIXING_BATCH, SceneExamples

MOST_WINDOWS, NOISE_BATCHES = 16384, 32
PENALTY = 0.01  # on the squared weights of standardised features
ITERATIONS = 40


@torch.no_grad()
def refit_readout(examples: SceneExamples, indices: Tensor) -> None:
    """Each class, the negatives and synthetic noise count alike, however many windows they have."""
    model = examples.model.eval()

    def features(frames: Tensor) -> Tensor:
        return model.head(model(frames).embedding)

    indices = indices[torch.randperm(len(indices))[:MOST_WINDOWS]].to(examples.index_device)
    clips = torch.cat([features(examples.frames_of(part)) for part in indices.split(MIXING_BATCH)])
    noise = torch.cat([features(examples.noise_alone()) for _ in range(NOISE_BATCHES)])
    of_noise = (~examples.event_columns).float().expand(len(noise), -1)  # the background class, if there is one
    weights = torch.cat([balanced(examples.targets_of(indices)), balanced(of_noise)])

    mean, spread = clips.mean(0), clips.std(0, correction=0) + 1e-3
    matrix, bias = softmax_regression((torch.cat([clips, noise]) - mean) / spread, weights / weights.sum())
    model.output.weight.copy_(matrix / spread)
    model.output.bias.copy_(bias - model.output.weight @ mean)


def balanced(targets: Tensor) -> Tensor:
    """(windows, C + 1), where the last column is for no class. Each column in use sums to 1."""
    completed = torch.cat([targets, (1 - targets.sum(1, keepdim=True)).clamp(min=0)], dim=1)
    return completed / completed.sum(0).clamp(min=1)


def softmax_regression(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weights (C, F) and biases (C,) of logits that count from that of no class, which is 0."""
    matrix = features.new_zeros(weights.shape[1], features.shape[1], requires_grad=True)
    bias = features.new_zeros(weights.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([matrix, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = PENALTY * matrix.square().sum() - (weights * (features @ matrix.T + bias).log_softmax(1)).sum()
        value.backward()
        return value

    optimizer.step(loss)
    return matrix[:-1] - matrix[-1], bias[:-1] - bias[-1]
