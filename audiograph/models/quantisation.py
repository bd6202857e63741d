"""An export whose convolutions and large linear layers compute in 8-bit integers."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from audiograph.runtime.errors import InputError

CALIBRATION_BATCH = 8
NARROWEST_LINEAR = 64  # below it, converting the input costs more than integers save


class Batches(CalibrationDataReader):
    def __init__(self, waveforms: np.ndarray) -> None:
        self.batches = iter(np.array_split(waveforms, max(1, len(waveforms) // CALIBRATION_BATCH)))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"waveform": batch} for batch in self.batches), None)


def quantised(proto: onnx.ModelProto, waveforms: np.ndarray) -> onnx.ModelProto:
    """Each layer's range is fixed on `waveforms` (B, S), so a window's scores never depend on its batch."""
    if not (nodes := costly_nodes(proto.graph)):
        raise InputError("this model has no layer large enough to gain from 8 bits; export it without quantise")
    logging.disable(logging.WARNING)  # its advice is for models that were not optimised on export
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantize_static(
                proto,
                path := Path(folder, "model.onnx"),
                Batches(waveforms),
                nodes_to_quantize=nodes,
                activation_type=QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # 8-bit weights overflow the 16-bit sums of CPUs without VNNI
                extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def costly_nodes(graph: onnx.GraphProto) -> list[str]:
    """Not the spectrogram, whose range is too wide, nor the first convolution, which is faster in float32."""
    shapes = {weight.name: weight.dims for weight in graph.initializer}
    chosen, in_encoder, past_spectrogram = [], set(), False
    for node in graph.node:
        shape = shapes.get(node.input[1], [0]) if len(node.input) > 1 else [0]
        past_spectrogram |= node.op_type == "Log"
        follows_convolution = node.op_type in ("Add", "Relu") and node.input[0] in in_encoder
        if follows_convolution or (node.op_type == "Conv" and shape[1] > 1):
            in_encoder.add(node.output[0])
            chosen.append(node.name)
        elif node.op_type == "MatMul" and past_spectrogram and min(shape) >= NARROWEST_LINEAR:
            chosen.append(node.name)
    return chosen
