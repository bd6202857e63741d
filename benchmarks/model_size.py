"""Parameters, and multiply-adds per clip in convolutions and matrix products, of the ESC-50 models."""

import torch
from measuring import record
from torch.utils.flop_counter import FlopCounterMode

from audiograph.ablate import AblateOptions
from audiograph.ablation.grid import arms_of
from audiograph.config.keys import validate
from audiograph.config.lookup import load_recipe, read_recipe
from audiograph.config.recipe import Recipe
from audiograph.models.spec import ModelSpec
from audiograph.training.setup import initial_model


def size(recipe):
    model = initial_model(ModelSpec.from_recipe(recipe, classes=tuple(map(str, range(50)))), recipe).eval()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.score_waveform(torch.randn(1, recipe.audio.samples))
    parameters = sum(weight.numel() for weight in model.parameters())
    return {"parameters": parameters, "multiply_adds": counter.get_total_flops() // 2}


if __name__ == "__main__":
    study = validate(AblateOptions, read_recipe("esc50_graph_value") | {"recipe": "esc50_graph_value"})
    figures = {arm.name: size(arm.recipe) for arm in arms_of(study, study.part(Recipe))}
    figures |= {name: size(load_recipe(name)) for name in ("esc50_frames", "esc50_long", "esc50_large")}
    print(figures)
    record("model_size", figures)
