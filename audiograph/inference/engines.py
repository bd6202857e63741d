"""What scores the windows: onnxruntime where the checkpoint has an export beside it, otherwise torch.

On a CPU onnxruntime starts a second sooner and runs faster, so torch is imported only when it is needed.
"""

import ctypes
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash

CPU_BATCH, GPU_BATCH = 4, 128
LAST_BITS = 2.5 / 2**15  # from one step of 16-bit audio below zero to one above, and a resampler's overshoot


class Engine(NamedTuple):
    name: str
    run: Callable[[Sequence[str], np.ndarray], Sequence[np.ndarray]]
    outputs: Collection[str]  # of `Scores`: an export from format 1 has no `nodes`, and only a detector `moments`
    embedding_size: int
    step_seconds: float  # of `nodes` and `moments`
    batch_size: int
    one_thread: Callable[[], AbstractContextManager[None]] = nullcontext  # the workers already fill the cores

    def score(self, samples: np.ndarray, outputs: Sequence[str] = ("scores", "embedding")) -> list[np.ndarray]:
        """Samples (B, S) to the parts of the model's `Scores` that `outputs` names."""
        # A batch of one takes other kernels, which round differently.
        parts = self.run(outputs, samples if len(samples) > 1 else samples.repeat(2, axis=0))
        # Level is normalised away, so the flicker of a converter's last bit would sound like anything.
        silent = np.ptp(samples, axis=1) <= LAST_BITS
        for part in parts:
            part[: len(samples)][silent] = 0
        return [part[: len(samples)] for part in parts]


def open_engine(checkpoint: Path, device: str, outputs: Collection[str] = ()) -> Engine:
    """An export that lacks one of `outputs` is passed over."""
    on_cpu = device == "cpu" or (device == "auto" and not has_cuda_driver())
    engine = onnx_engine(checkpoint) if on_cpu else None
    return engine if engine and set(outputs) <= set(engine.outputs) else torch_engine(checkpoint, device)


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
    metadata = session.get_modelmeta().custom_metadata_map
    if metadata.get("checkpoint_sha256") != content_hash(checkpoint):
        return None
    shapes = {output.name: output.shape for output in session.get_outputs()}

    def run(outputs: Sequence[str], samples: np.ndarray) -> Sequence[np.ndarray]:
        return session.run(list(outputs), {"waveform": samples})

    return Engine("onnxruntime", run, shapes, shapes["embedding"][1], float(metadata.get("step_seconds", 0)), CPU_BATCH)


def torch_engine(checkpoint: Path, device_name: str) -> Engine:
    import torch

    from audiograph.models.checkpoint import load_audio_checkpoint
    from audiograph.models.device import choose_device, torch_threads

    device = choose_device(device_name)
    model = load_audio_checkpoint(checkpoint).for_inference().to(device)

    def run(outputs: Sequence[str], samples: np.ndarray) -> Sequence[np.ndarray]:
        with torch.inference_mode():
            scores = model.score_waveform(torch.from_numpy(samples).to(device))
        return [getattr(scores, name).cpu().numpy() for name in outputs]

    outputs = ["scores", "embedding", "nodes"] + ["moments"] * model.spec.model.detect
    sizes = model.graph_encoder.out_features, model.frame_encoder.step_seconds
    batch_size = GPU_BATCH if device.type == "cuda" else 2 * CPU_BATCH
    return Engine("torch", run, outputs, *sizes, batch_size, lambda: torch_threads(1))
