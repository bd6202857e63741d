"""Opening an ONNX export, and what it says about the model that it was made from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audiograph.models.spec import SECTIONS, ModelSpec, spec_from_metadata
from audiograph.runtime.errors import InputError


def is_export(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def export_beside(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".onnx")


def open_export(path: Path) -> Any:
    """An onnxruntime session that works on its caller's thread."""
    import onnxruntime

    options, content = onnxruntime.SessionOptions(), path.read_bytes()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception:  # its errors share no narrower base class
        raise InputError(f"{path} is not a usable export; delete it or export again") from None


def exported_spec(session: Any, path: Path) -> ModelSpec:
    about = session.get_modelmeta().custom_metadata_map
    shapes = {port.name: port.shape[1:] for port in (*session.get_inputs(), *session.get_outputs())}
    foreign = InputError(f"{path} was not written by audiograph export, or is damaged")
    try:
        metadata = json.loads(about["checkpoint"]) if "checkpoint" in about else format_1_metadata(about)
    except (KeyError, ValueError, ZeroDivisionError, RecursionError):
        raise foreign from None
    spec = spec_from_metadata(metadata, path)
    fits = (shapes.get("waveform"), shapes.get("scores")) == ([spec.audio.samples], [len(spec.classes)])
    if not (fits and "embedding" in shapes and spec.model.detect == ("moments" in shapes)):
        raise foreign
    return spec


def format_1_metadata(about: Mapping[str, str]) -> dict[str, Any]:
    """Such an export holds no recipe, but the little that prediction needs, except for the background's name."""
    rate, samples = int(about["sample_rate"]), int(about["samples"])
    recipe: dict[str, Any] = {name: {} for name in SECTIONS} | {"data": {"background": "background"}}
    recipe["audio"] = {"sample_rate": rate, "window": samples / rate, "fill": about["fill"]}
    recipe["audio"] |= dict.fromkeys(("fft", "hop"), min(samples // 100 + 32, 2**15))  # unused, but must be valid
    learned = {name: json.loads(about[name]) for name in ("classes", "multi_label")}
    return {"format_version": 1, "recipe": recipe, **learned}
