"""What training minimises."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from audiograph.config.recipe import Recipe
from audiograph.graph.losses import entropy_loss, link_loss
from audiograph.models.classifier import Output, class_loss, smoothed
from audiograph.models.moments import presence_logits
from audiograph.models.poolings import POOLINGS

PRESENCE_WEIGHT = 0.3


def marked_loss(logits: Tensor, marks: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the classes. A mark of -1 says that the truth is unknown."""
    return binary_cross_entropy_with_logits(logits, marks.clamp(min=0), (marks >= 0).float()) * logits.shape[-1]


def losses(
    output: Output, targets: Tensor, recipe: Recipe, multi_label: bool, marks: Tensor | None = None
) -> dict[str, Tensor]:
    """Each term in use before weighting, and their weighted sum as `loss`.

    An ensemble takes `targets` (members, B, C).
    """
    if output.members:  # a loss on their mean would let them lean on each other, and err alike
        each = [losses(member, own, recipe, multi_label) for member, own in zip(output.members, targets, strict=True)]
        return {name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]}
    settings = recipe.loss
    logits = output.logits
    if marks is not None:
        present = torch.where(marks.amax(1) > 0, marks.amax(1), marks.amin(1))
        # A scene with no known event is not known to be empty, unless all of it is marked.
        unsure = (present.amax(1, keepdim=True) <= 0) & (present.amin(1, keepdim=True) < 0)
        logits, targets = torch.where(unsure, logits.detach(), logits), present.clamp(min=0) if multi_label else targets
    terms = {"class": class_loss(logits, smoothed(targets, settings.smoothing), multi_label)}
    total = terms["class"]
    if marks is not None and output.moments is not None:
        terms["moments"] = marked_loss(output.moments, marks)
        total = total + settings.moments * (
            terms["moments"] + PRESENCE_WEIGHT * marked_loss(presence_logits(output.moments), present)
        )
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
