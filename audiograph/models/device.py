"""Choosing the device and the precision."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from audiograph.runtime.errors import InputError


def has_kernels(index: int) -> bool:
    """Machine code (sm_) runs on later GPUs of its generation, and PTX (compute_) on all later ones."""
    built = [re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name) for name in torch.cuda.get_arch_list()]
    targets = [(match[1], (int(match[2]), int(match[3]))) for match in built if match]
    if not targets:  # as in ROCm's builds
        return True
    gpu = torch.cuda.get_device_capability(index)
    return any(target <= gpu and (kind == "compute" or target[0] == gpu[0]) for kind, target in targets)


def choose_device(name: str) -> torch.device:
    """Choosing a GPU also turns cuDNN's TF32 off for the process, so that float32 scores equal a CPU's."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, count = int(name.partition(":")[2]) if ":" in name else None, torch.cuda.device_count()
    if (index or 0) >= count:
        raise InputError(f"device={name}, but torch finds {count} CUDA GPUs; use device=cpu")
    asked = range(count) if index is None else [index]
    with warnings.catch_warnings(action="ignore"):  # torch's own, of many lines
        usable = list(filter(has_kernels, asked))
    if not usable and name == "auto":
        return torch.device("cpu")
    if not usable:
        major, minor = torch.cuda.get_device_capability(asked[0])
        raise InputError(
            f"device={name}, but torch {torch.__version__} has no kernels for the "
            f"{torch.cuda.get_device_name(asked[0])} (sm_{major}{minor}); install a build that has, or use device=cpu"
        )
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda" if index is None and len(usable) == count else f"cuda:{usable[0]}")


def compiled(network: nn.Module, **options: Any) -> Callable[..., Any]:
    """Left alone, torch.compile runs the backward pass of float32 regions under the caller's autocast."""
    from torch._functorch import config

    optimised = torch.compile(network, **options)

    def forward(*inputs: Any) -> Any:
        with config.patch(backward_pass_autocast="off"):
            return optimised(*inputs)

    return forward


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Without hardware for it, bfloat16 is far slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
