"""Temperature scaling on held-out folds."""

from collections.abc import Sequence

import numpy as np
import torch

from audiograph.training.heldout import HeldOut
from audiograph.training.objective import class_loss, smoothed

TEMPERATURES = np.geomspace(0.25, 4, 81)


def fit_temperature(folds: Sequence[HeldOut], targets: np.ndarray, multi_label: bool) -> float:
    logits, owners, audible = map(np.concatenate, zip(*folds, strict=True))
    if not audible.any():
        return 1
    # Allowing for one mistake more than was seen keeps a few easy clips from teaching certainty.
    wanted = smoothed(torch.tensor(targets[owners[audible]]).float(), 2 / (len(np.unique(owners)) + 2))
    given = torch.tensor(logits[audible])
    return float(min(TEMPERATURES, key=lambda temperature: class_loss(given / temperature, wanted, multi_label).item()))
