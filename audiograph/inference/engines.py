"""What scores the windows: onnxruntime where the checkpoint has an export beside it, otherwise torch.

On a CPU onnxruntime starts a second sooner and runs faster, so torch is imported only when it is needed.
"""

import ctypes
import os
import runpy
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiograph.inference.exports import export_beside, exported_spec, is_export, open_export
from audiograph.models.spec import ModelSpec, read_spec
from audiograph.runtime.errors import InputError, how_to_install
from audiograph.runtime.files import content_hash

CPU_BATCH, GPU_BATCH = 4, 128
LAST_BITS = 2.5 / 2**15  # from one step of 16-bit audio below zero to one above, and a resampler's overshoot

changing_threads = threading.Lock()


class Engine(NamedTuple):
    name: str
    file: Path  # the checkpoint or its export, which differ if that is quantised
    run: Callable[[Sequence[str], np.ndarray], Sequence[np.ndarray]]
    outputs: Collection[str]  # of `Scores`: an export from format 1 has no `nodes`, and only a detector `moments`
    embedding_size: int
    step_seconds: float  # of `nodes` and `moments`
    batch_size: int
    start_worker: Callable[[], None] | None = None  # called on each of our threads that will score
    one_thread: Callable[[], AbstractContextManager[None]] = nullcontext  # for scoring on the caller's thread
    model: Any = None  # torch's, if it is on the CPU

    def score(self, samples: np.ndarray, outputs: Sequence[str] = ("scores", "embedding")) -> list[np.ndarray]:
        """Samples (B, S) to the parts of the model's `Scores` that `outputs` names."""
        # A batch of one takes other kernels, which round differently.
        parts = self.run(outputs, samples if len(samples) > 1 else samples.repeat(2, axis=0))
        # Level is normalised away, so the flicker of a converter's last bit would sound like anything.
        silent = np.ptp(samples, axis=1) <= LAST_BITS
        for part in parts:
            part[: len(samples)][silent] = 0
        return [part[: len(samples)] for part in parts]


def open_model(
    checkpoint: Path, device: str, outputs: Collection[str] = (), small_job: bool = False
) -> tuple[ModelSpec, Engine]:
    """An export that lacks one of `outputs` is passed over. A `small_job` is not worth starting a GPU for."""
    if is_export(checkpoint):
        return open_export_alone(checkpoint, device, outputs)
    spec, exported = read_spec(checkpoint), export_beside(checkpoint)
    if exported.is_file() and (device == "cpu" or (device == "auto" and (small_job or not has_usable_gpu()))):
        session = open_export(exported)
        is_its_own = session.get_modelmeta().custom_metadata_map.get("checkpoint_sha256") == content_hash(checkpoint)
        if is_its_own and set(outputs) <= set((engine := onnx_engine(session, exported)).outputs):
            return spec, engine
    if find_spec("torch") is None:
        raise InputError(f"{checkpoint} needs torch, or a CPU and a new export beside it; {how_to_install('torch')}")
    return spec, torch_engine(checkpoint, device)


def open_export_alone(path: Path, device: str, outputs: Collection[str]) -> tuple[ModelSpec, Engine]:
    if device not in ("auto", "cpu"):
        raise InputError(f"an export runs on the CPU; for device={device}, give the .safetensors file as checkpoint")
    session = open_export(path)
    spec, engine = exported_spec(session, path), onnx_engine(session, path)
    if missing := sorted(set(outputs) - set(engine.outputs)):
        raise InputError(f"{path} has no output {missing[0]}; give its .safetensors file, or export that again")
    return spec, engine


def has_usable_gpu() -> bool:
    """Torch has the last word, but is not imported where the answer is plainly no."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (has_cuda_driver() and torch_has_cuda()):
        return False
    from audiograph.models.device import choose_device

    return choose_device("auto").type == "cuda"


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def torch_has_cuda() -> bool:
    """Torch's `version.py` holds only constants, so it can be read alone."""
    package = find_spec("torch")
    if package is None or package.origin is None:
        return False
    return bool(runpy.run_path(str(Path(package.origin).with_name("version.py"))).get("cuda"))


def onnx_engine(session: Any, file: Path) -> Engine:
    shapes = {output.name: output.shape for output in session.get_outputs()}
    step_seconds = float(session.get_modelmeta().custom_metadata_map.get("step_seconds", 0))

    def run(outputs: Sequence[str], samples: np.ndarray) -> Sequence[np.ndarray]:
        return session.run(list(outputs), {"waveform": samples})

    return Engine("onnxruntime", file, run, shapes, shapes["embedding"][1], step_seconds, CPU_BATCH)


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
    torch.get_num_threads()  # fixes the caller's count before any worker changes its own
    engine = Engine(
        "torch", checkpoint, run, outputs, *sizes, batch_size, use_one_torch_thread, lambda: torch_threads(1)
    )
    return engine._replace(model=model) if device.type == "cpu" else engine


def use_one_torch_thread() -> None:
    """For the calling thread alone, as the workers already fill the cores.

    Torch's setting belongs to a thread, but also becomes the default of later ones, so a spare thread puts that back.
    """
    import torch

    with changing_threads:
        restore = threading.Thread(target=torch.set_num_threads, args=[torch.get_num_threads()])
        torch.set_num_threads(1)
        restore.start()
        restore.join()
