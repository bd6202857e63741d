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
MOST_PADDED_ENTRIES = 2**25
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
            weights = group["params"]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            gradients, momenta = (
                [weight.grad for weight in weights],
                [self.state[weight]["momentum"] for weight in weights],
            )
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            # This is the order in memory of a channels-last kernel.
            updates = [update.movedim(1, -1) for update in torch._foreach_lerp(gradients, momenta, MOMENTUM)]
            directions = self.orthogonal([update.flatten(1) for update in updates])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            for weight, update, direction in zip(weights, updates, directions, strict=True):
                weight.addcmul_(direction.reshape(update.shape).movedim(-1, 1), group["lr"], value=-1)

    def orthogonal(self, matrices: list[Tensor]) -> list[Tensor]:
        wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
        rows, columns = (max(matrix.shape[dim] for matrix in wide) for dim in (0, 1))
        if wide[0].is_cpu or len(wide) * rows * columns > MOST_PADDED_ENTRIES:
            dtypes = [self.dtype if matrix.numel() >= BFLOAT16_PAYS_FROM else torch.float32 for matrix in wide]
            done = [orthogonalise(matrix.to(dtype).contiguous()) for matrix, dtype in zip(wide, dtypes, strict=True)]
        else:  # zero padding changes nothing, and a GPU does one batch much faster than many small products
            padded = wide[0].new_zeros(len(wide), rows, columns, dtype=self.dtype)
            for slot, matrix in zip(padded, wide, strict=True):
                slot[: len(matrix), : matrix.shape[1]] = matrix
            done = [slot[: len(m), : m.shape[1]] for slot, m in zip(orthogonalise(padded), wide, strict=True)]
        return [new if new.shape == old.shape else new.T for new, old in zip(done, matrices, strict=True)]


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values of a matrix that is at least as wide as tall, or of a batch of them, towards 1."""
    a, b, c = NEWTON_SCHULZ
    add_product = torch.addmm if matrix.ndim == 2 else torch.baddbmm
    matrix = matrix / (torch.linalg.vector_norm(matrix, dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.mT
        matrix = add_product(matrix, add_product(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Optimizers:
    def __init__(self, model: Classifier, settings: TrainSettings, bfloat16: bool) -> None:
        groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
        encoder = model.frame_encoder if isinstance(model, AudioClassifier) else None
        comes_trained = encoder is not None and encoder.comes_trained
        trained = set(encoder.network_parameters() if encoder and (comes_trained or settings.init != "scratch") else ())
        outputs = {layer.weight for layer in model.class_layers().values()}
        for weight in model.parameters():
            if weight.requires_grad:
                in_encoder = weight in trained
                is_hidden = weight.ndim > 1 and min(weight.shape[:2]) >= MUON_MIN_SIDE and weight not in outputs
                muon = settings.optimizer == "muon" and is_hidden and not (in_encoder and comes_trained)
                peak = settings.lr * (MUON_LR_FACTOR if muon else 1) * (settings.encoder_lr if in_encoder else 1)
                groups.setdefault((muon, peak, settings.weight_decay * (weight.ndim > 1)), []).append(weight)

        # Rates are tensors, so that a replayed CUDA graph sees them change.
        def groups_for(muon: bool) -> list[dict[str, Any]]:
            return [
                {
                    "params": weights,
                    "lr": torch.full((), peak, device=model.device),
                    "peak": peak,
                    "weight_decay": decay,
                }
                for (is_muon, peak, decay), weights in groups.items()
                if is_muon == muon
            ]

        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups_for(False), fused=True, capturable=model.device.type == "cuda")
        ]
        if groups_for(True):
            self.parts.append(Muon(groups_for(True), torch.bfloat16 if bfloat16 else torch.float32))

    def schedule(self, step: int, steps: int) -> None:
        """The rate rises in a straight line, then falls in one to zero."""
        factor = min(1, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP))
        for optimizer in self.parts:
            for group in optimizer.param_groups:
                group["lr"].fill_(group["peak"] * factor)

    def step(self) -> None:
        for optimizer in self.parts:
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
