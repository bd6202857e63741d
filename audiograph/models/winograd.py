"""3x3 convolution by Winograd's F(5, 3) along time: seven products for five steps, not fifteen (Lavin and Gray 2016).

It is the transpose of multiplying two polynomials by evaluating them at seven points and interpolating.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

TILE = 5  # output steps; each tile also reads the step before it and the step after it
POINTS = (0, 1, -1, 2, -2, 0.5)  # and infinity
PAYS_FROM_CHANNELS = 48


def evaluation(coefficients: int) -> Tensor:
    """(7, coefficients): a polynomial's value at each point, which at infinity is its last coefficient."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(coefficients)
    return torch.cat([powers, torch.eye(coefficients)[-1:]])


@cache
def transforms() -> tuple[Tensor, Tensor, Tensor]:
    """For a tile (9, 5), the kernel (7, 3) and the products (5, 7).

    The steps beside a tile enter only its first and last point. Two more rows give what a tile owes its neighbours.
    """
    inputs, step = evaluation(TILE + 2).inverse().T, torch.eye(TILE)
    tile = torch.cat([inputs[:, 1:-1], inputs[0, 0] * step[-1:], inputs[-1, -1] * step[:1]])
    return tile.float(), evaluation(3).float(), evaluation(TILE).T.float()


def winograd_pays(convolution: nn.Conv2d, x: Tensor) -> bool:
    """With AVX-512 or bfloat16, the products saved cost no more than the transforms."""
    if torch.compiler.is_compiling():
        return False
    fits = convolution.padding == (1, 1) and convolution.stride[0] == 1 and x.shape[2] % TILE == 0
    in_float32 = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    slow_products = in_float32 and torch.backends.cpu.get_cpu_capability() == "AVX2"
    return fits and slow_products and x.shape[1] >= PAYS_FROM_CHANNELS


def winograd_convolution(x: Tensor, weight: Tensor, mel_stride: int) -> Tensor:
    """`conv2d(x, weight, stride=(1, mel_stride), padding=1)` for `x` (B, C, T, M) of whole tiles."""
    batch, channels, steps, bands = x.shape
    for_tile, for_kernel, for_products = transforms()
    tiles = x.permute(0, 2, 3, 1).reshape(-1, TILE, bands * channels).transpose(0, 1).flatten(1)
    *values, to_next, to_previous = (for_tile @ tiles).view(-1, batch, steps // TILE, bands, channels).unbind()
    values[0] = values[0] + pad(to_next[:, :-1], (0, 0, 0, 0, 1, 0))
    values[-1] = values[-1] + pad(to_previous[:, 1:], (0, 0, 0, 0, 0, 1))
    kernels = torch.einsum("pt,oitm->pomi", for_kernel, weight).contiguous()[:, :, None]
    products = [
        conv2d(value.movedim(3, 1), kernel.movedim(3, 1), stride=(1, mel_stride), padding=(0, 1)).movedim(1, 3)
        for value, kernel in zip(values, kernels, strict=True)
    ]
    y = (for_products @ torch.stack(products).flatten(1)).view(TILE, *products[0].shape)  # (5, B, tiles, M, C)
    return y.movedim(0, 2).flatten(1, 2).movedim(3, 1)
