"""DiffPool's costly steps with their gradients written out, which halves the matrix products of a pass.

They can be differentiated once only. Tests hold them against autograd on the definitions.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.linalg import vecdot, vector_norm

TINY = 1e-14
EPSILON = 1e-7


class UndirectedCoarsening(torch.autograd.Function):
    """SᵀAS for a symmetric A, whose gradient AS(G + Gᵀ) needs no second pass over A."""

    @staticmethod
    def forward(ctx: Any, adj: Tensor, assignment: Tensor) -> Tensor:
        spread = torch.bmm(adj, assignment)
        ctx.save_for_backward(assignment, spread)
        return torch.bmm(assignment.mT, spread)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        assignment, spread = ctx.saved_tensors
        to_adj = assignment @ grad @ assignment.mT if ctx.needs_input_grad[0] else None
        return to_adj, torch.bmm(grad + grad.mT, spread.mT).mT


class FrobeniusError(torch.autograd.Function):
    """Root mean square of A/scale − SSᵀ off the diagonal, without forming SSᵀ.

    ‖A − SSᵀ‖² = ‖A‖² − 2·tr(SᵀAS) + ‖SᵀS‖², less the diagonal's share. `norm` is that of A off the diagonal.
    """

    @staticmethod
    def forward(
        ctx: Any, assignment: Tensor, pooled_adj: Tensor, loops: Tensor, norm: Tensor, scale: Tensor, pairs: Any
    ) -> Tensor:
        gram = torch.bmm(assignment.mT, assignment)
        own = vecdot(assignment, assignment)  # the diagonal of SSᵀ
        loops = loops / scale[:, None]
        excess = loops - own
        total = vector_norm(gram, dim=(1, 2)).square_().add_((norm / scale).square_()).add_(vecdot(loops + excess, own))
        total.addcdiv_(pooled_adj.diagonal(dim1=1, dim2=2).sum(1), scale, value=-2)
        error = total.div_(pairs).clamp_(min=TINY).sqrt_()
        ctx.save_for_backward(
            assignment, gram, excess, scale, torch.where(error > 2 * TINY**0.5, 2 / (error * pairs), 0)
        )
        return error

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        assignment, gram, excess, scale, slope = ctx.saved_tensors
        factor = (grad * slope)[:, None]
        to_assignment = (
            (assignment.mT * (excess * factor)[:, None]).baddbmm_(gram * factor[..., None], assignment.mT).mT
        )
        to_pooled = torch.diag_embed((factor / (-2 * scale[:, None])).expand(-1, gram.shape[1]))
        return to_assignment, to_pooled, None, None, None, None


class CrossEntropy(torch.autograd.Function):
    """Binary cross-entropy per entry. The library's is not vectorised on a CPU, and asserts on NaN."""

    @staticmethod
    def forward(ctx: Any, prediction: Tensor, target: Tensor) -> Tensor:
        bounded = prediction.clamp(EPSILON, 1 - EPSILON)
        complement = 1 - bounded
        ctx.save_for_backward((bounded - target).div_(bounded).div_(complement).mul_(bounded == prediction))
        return complement.log_().lerp_(bounded.log_(), target).neg_()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad * ctx.saved_tensors[0], None


class TotalEntropy(torch.autograd.Function):
    """−Σ S·log S over each graph, keeping the logarithm for the way back."""

    @staticmethod
    def forward(ctx: Any, assignment: Tensor) -> Tensor:
        logarithm = assignment.clamp(min=TINY).log_()
        ctx.save_for_backward(logarithm)
        return (assignment * logarithm).sum((1, 2)).neg_()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        factor = -grad[:, None, None]
        return (ctx.saved_tensors[0] * factor).add_(factor)
