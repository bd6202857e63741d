"""The detector's head: a logit for every class at every node, through the pooled graph."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from audiograph.config.recipe import ModelSettings
from audiograph.graph.unpool import unpool

PRIOR_LOGIT = -4  # most classes are absent at most moments
STRONGEST_MOMENTS = 3


class MomentHead(nn.Module):
    """Reads each node's own features, those of its clusters, and the window's mean and maximum."""

    def __init__(self, settings: ModelSettings, features: Sequence[int], classes: int) -> None:
        super().__init__()
        width = settings.moment_width
        self.norms = nn.ModuleList(nn.LayerNorm(size) for size in features)
        self.levels = nn.ModuleList(nn.Linear(size, width) for size in features)
        self.window = nn.Linear(2 * features[0], width, bias=False) if settings.window_context else None
        self.dropout = nn.Dropout(settings.head_dropout / 2)
        self.output = nn.Linear(width, classes)
        nn.init.constant_(self.output.bias, PRIOR_LOGIT)

    def forward(self, features: Sequence[Tensor], assignments: Sequence[Tensor]) -> Tensor:
        """From the `features` of the nodes and of each level's clusters to logits (B, N, C)."""
        normed = [norm(x) for norm, x in zip(self.norms, features, strict=True)]
        # Projecting before unpooling does the work once per cluster instead of once per node.
        *lower, hidden = (linear(x) for linear, x in zip(self.levels, normed, strict=True))
        for own, assignment in zip(reversed(lower), reversed(assignments), strict=True):
            hidden = own + unpool(hidden, assignment)
        if self.window is not None:
            hidden = hidden + self.window(torch.cat([normed[0].mean(1), normed[0].amax(1)], dim=1))[:, None]
        return self.output(self.dropout(hidden.relu())).float()


def presence_logits(moments: Tensor) -> Tensor:
    """Whether each class (B, C) occurs at all: the mean of its highest logits among the `moments` (B, steps, C)."""
    return moments.topk(min(STRONGEST_MOMENTS, moments.shape[1]), dim=1).values.mean(1)
