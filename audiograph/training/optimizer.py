"""Muon for hidden matrices and AdamW for the rest, under one schedule."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from audiograph.config.recipe import TrainSettings
from audiograph.models.classifier import AudioClassifier, Classifier

MUON_LR_FACTOR = 5
MUON_MIN_SIDE = 16
BFLOAT16_PAYS_FROM = 2**14  # entries of a matrix
MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
WARM_UP = 0.08


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al. 2024).

    torch's own takes no convolution kernels and always computes in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                update = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                dtype = self.dtype if weight.numel() >= BFLOAT16_PAYS_FROM else torch.float32
                rows = update.movedim(1, -1)  # the order in memory of a channels-last kernel
                direction = orthogonalise(rows.flatten(1).to(dtype)).reshape(rows.shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])


def orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T.contiguous()).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Optimizers:
    def __init__(self, model: Classifier, settings: TrainSettings, bfloat16: bool) -> None:
        groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
        encoder = model.frame_encoder if isinstance(model, AudioClassifier) else None
        comes_trained = encoder is not None and encoder.comes_trained
        trained = set(encoder.network_parameters() if encoder and (comes_trained or settings.init != "scratch") else ())
        for name, weight in model.named_parameters():
            if weight.requires_grad:
                in_encoder = weight in trained
                is_hidden = weight.ndim > 1 and min(weight.shape[:2]) >= MUON_MIN_SIDE and name != "output.weight"
                muon = settings.optimizer == "muon" and is_hidden and not (in_encoder and comes_trained)
                peak = settings.lr * (MUON_LR_FACTOR if muon else 1) * (settings.encoder_lr if in_encoder else 1)
                groups.setdefault((muon, peak, settings.weight_decay * (weight.ndim > 1)), []).append(weight)

        def groups_for(muon: bool) -> list[dict[str, Any]]:
            return [
                {"params": weights, "lr": peak, "peak": peak, "weight_decay": decay}
                for (is_muon, peak, decay), weights in groups.items()
                if is_muon == muon
            ]

        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups_for(False), fused=True)]
        if groups_for(True):
            self.parts.append(Muon(groups_for(True), torch.bfloat16 if bfloat16 else torch.float32))

    def step(self, step: int, steps: int) -> None:
        """The rate rises in a straight line, then falls in one to zero."""
        factor = min(1, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
        for optimizer in self.parts:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * factor
            optimizer.step()
            optimizer.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{part}.{index}.{name}": value
            for part, optimizer in enumerate(self.parts)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for key, value in tensors.items():
            part, index, name = key.split(".")
            optimizer = self.parts[int(part)]
            weight = [weight for group in optimizer.param_groups for weight in group["params"]][int(index)]
            # Fused updates need each buffer laid out in memory like its weight.
            restored = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device, copy=True)
            optimizer.state[weight][name] = restored
