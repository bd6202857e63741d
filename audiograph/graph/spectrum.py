"""Laplacians and their eigenvectors."""

import threading

import torch
from torch import Tensor

_first_call = threading.Lock()
_ready: set[torch.device] = set()


def eigenvectors(matrix: Tensor) -> Tensor:
    """As columns, lowest first. Torch loads a device's solver on first use, and threads that race to it crash."""
    if matrix.device not in _ready:
        with _first_call:
            torch.linalg.eigh(matrix.new_ones(2, 2))
            _ready.add(matrix.device)
    return torch.linalg.eigh(matrix).eigenvectors


def degree_or_one(degree: Tensor) -> Tensor:
    return torch.where(degree > 0, degree, 1)


def laplacian(adj: Tensor, normalized: bool) -> Tensor:
    """D − A or D^-½ (D − A) D^-½."""
    degree = adj.sum(-1)
    matrix = diagonal_matrix(degree) - adj
    if normalized:
        scale = degree_or_one(degree).rsqrt()
        matrix = matrix * scale[..., :, None] * scale[..., None, :]
    return matrix.nan_to_num()  # eigh would raise; the NaN still reaches the loss through the features


def diagonal_matrix(entries: Tensor) -> Tensor:
    return entries[..., None] * torch.eye(entries.shape[-1], dtype=entries.dtype, device=entries.device)


def padding_last(matrix: Tensor, real: Tensor) -> Tensor:
    """A Laplacian with the eigenvalues of padded nodes lifted above all others."""
    return matrix + diagonal_matrix(~real * (2 * matrix.diagonal(dim1=-2, dim2=-1).amax(-1, keepdim=True) + 1))
