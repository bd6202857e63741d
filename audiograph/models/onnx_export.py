"""Exporting a model to ONNX, from waveform to scores."""

import gc
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from audiograph.audio.factored_spectrogram import FactoredSpectrogram
from audiograph.audio.spectrogram import MelSpectrogram
from audiograph.models.checkpoint import load_audio_checkpoint
from audiograph.models.classifier import AudioClassifier
from audiograph.models.encoders import encoder_class
from audiograph.models.spec import ModelSpec, read_metadata, read_spec
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash, write_bytes

TOLERANCE = 1e-3  # of any score
QUANTISED_TOLERANCE = 0.02  # on average over the windows, and over the moments


class Exported(nn.Module):
    def __init__(self, model: AudioClassifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        return tuple(part for part in self.model.score_waveform(waveform) if part is not None)


def check_exportable(spec: ModelSpec) -> None:
    if spec.graph_shape:
        raise InputError("this model was trained on graphs, and export starts from a waveform")
    if not encoder_class(spec).reads_mel_power:
        raise InputError("a model with a pretrained encoder cannot be exported: its filter banks run outside torch")


def export_onnx(checkpoint: Path, out: Path, calibration: np.ndarray | None = None) -> None:
    """The file appears only after onnxruntime has reproduced the model's scores.

    With `calibration`, windows (B, S) of real sound, it is quantised: three in four set the ranges, and the rest check.
    """
    check_exportable(read_spec(checkpoint))
    import onnx

    model = load_audio_checkpoint(checkpoint).for_inference()
    if model.needs_eigensolver():
        raise InputError(
            "EigenPooling with several modes or a large graph cannot be exported: ONNX has no eigendecomposition"
        )
    spec, audio = model.spec, model.spec.audio
    waveform = trial_waveforms(audio.samples)
    expected = {name: part for name, part in model.score_waveform(waveform)._asdict().items() if part is not None}
    assert isinstance(model.frontend, MelSpectrogram)
    model.frontend = FactoredSpectrogram(model.frontend)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), without_garbage_collection():
        program = torch.onnx.export(
            Exported(model).eval(),
            (waveform[:2],),
            input_names=["waveform"],
            output_names=list(expected),
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    metadata = {
        "classes": json.dumps(spec.classes),
        "sample_rate": str(audio.sample_rate),
        "samples": str(audio.samples),
        "checkpoint_sha256": content_hash(checkpoint),
        "fill": audio.fill,
        "step_seconds": str(model.frame_encoder.step_seconds),
        "checkpoint": json.dumps(read_metadata(checkpoint)),
        "multi_label": json.dumps(spec.multi_label),
    }
    gaps = score_gaps(proto.SerializeToString(), waveform, expected)
    if not (gap := np.max([part.max() for part in gaps])) <= TOLERANCE:
        raise InputError(f"the exported model's scores differ by {gap:.2g}, so it was not written")
    if calibration is not None:
        from audiograph.models.quantisation import quantised

        checks = np.arange(len(calibration)) % 4 == 0
        proto, waveform = quantised(proto, calibration[~checks]), torch.from_numpy(calibration[checks])
        gaps = score_gaps(proto.SerializeToString(), waveform, model.score_waveform(waveform)._asdict())
        if not (gap := np.max([part.mean() for part in gaps])) <= QUANTISED_TOLERANCE:
            raise InputError(f"in 8 bits this model's scores move by {gap:.2g} on average; export it without quantise")
    onnx.helper.set_model_props(proto, metadata)
    write_bytes(out, proto.SerializeToString())


def score_gaps(export: bytes, waveform: Tensor, expected: Mapping[str, Tensor | None]) -> list[np.ndarray]:
    """The most by which any class's score is off: for each window (B,) and, in a detector, each moment (B, steps)."""
    import onnxruntime

    session = onnxruntime.InferenceSession(export, providers=["CPUExecutionProvider"])
    wanted = {name: part.numpy() for name in ("scores", "moments") if (part := expected.get(name)) is not None}
    found = session.run(list(wanted), {"waveform": waveform.numpy()})
    return [np.abs(part - wanted[name]).max(-1) for name, part in zip(wanted, found, strict=True)]


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Tracing makes a great many objects that stay, and searching them for cycles takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def trial_waveforms(samples: int) -> Tensor:
    """Swelling noise, a burst amid silence, and silence."""
    noise = torch.randn(samples, generator=torch.Generator().manual_seed(0)) / 10
    position = torch.linspace(0, 1, samples)
    return torch.stack([noise * position.square(), noise * ((position - 0.4).abs() < 0.15), noise * 0])
