"""What scores the windows: onnxruntime where the checkpoint has an export beside it, otherwise torch.

On a CPU onnxruntime starts a second sooner and runs faster, so torch is imported only when it is needed.
"""

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash

CPU_BATCH, GPU_BATCH = 4, 128


class Engine(NamedTuple):
    name: str
    run: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    embedding_size: int
    batch_size: int
    one_thread: Callable[[], AbstractContextManager[None]] = nullcontext  # the workers already fill the cores

    def score(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Samples (B, S) to scores and embeddings."""
        # A batch of one takes other kernels, which round differently.
        scores, embeddings = self.run(samples if len(samples) > 1 else samples.repeat(2, axis=0))
        return scores[: len(samples)], embeddings[: len(samples)]


def open_engine(checkpoint: Path, device: str) -> Engine:
    on_cpu = device == "cpu" or (device == "auto" and not has_cuda_driver())
    return (onnx_engine(checkpoint) if on_cpu else None) or torch_engine(checkpoint, device)


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def onnx_engine(checkpoint: Path) -> Engine | None:
    exported = checkpoint.with_suffix(".onnx")
    if not exported.is_file():
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(exported.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception:  # its errors share no narrower base class
        raise InputError(f"{exported} is not a usable export; delete it or export again") from None
    if session.get_modelmeta().custom_metadata_map.get("checkpoint_sha256") != content_hash(checkpoint):
        return None
    width = session.get_outputs()[1].shape[1]
    return Engine("onnxruntime", lambda samples: session.run(None, {"waveform": samples}), width, CPU_BATCH)


def torch_engine(checkpoint: Path, device_name: str) -> Engine:
    import torch

    from audiograph.models.checkpoint import load_audio_checkpoint
    from audiograph.models.device import choose_device, torch_threads

    device = choose_device(device_name)
    model = load_audio_checkpoint(checkpoint).for_inference().to(device)

    def run(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.inference_mode():
            scores, embedding = model.score_waveform(torch.from_numpy(samples).to(device))
        return scores.cpu().numpy(), embedding.cpu().numpy()

    batch_size = GPU_BATCH if device.type == "cuda" else 2 * CPU_BATCH
    return Engine("torch", run, model.graph_encoder.out_features, batch_size, lambda: torch_threads(1))
