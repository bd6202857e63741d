"""What training minimises."""

import torch
from torch import Tensor

from audiograph.config.recipe import Recipe
from audiograph.graph.losses import entropy_loss, link_loss
from audiograph.models.classifier import Output, class_loss, smoothed
from audiograph.models.poolings import POOLINGS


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
