"""Opening an ONNX export, and what it says about the model that it was made from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from audiograph.models.spec import FORMAT_VERSION, SECTIONS, ModelSpec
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
    try:
        metadata = json.loads(about["checkpoint"]) if "checkpoint" in about else format_1_metadata(about)
        if (version := metadata.pop("format_version")) <= FORMAT_VERSION:
            spec = ModelSpec.from_recipe(**metadata)
            fits = (shapes["waveform"], shapes["scores"]) == ([spec.audio.samples], [len(spec.classes)])
            if not (fits and "embedding" in shapes and spec.model.detect == ("moments" in shapes)):
                raise ValueError
            return spec
    except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError):
        raise InputError(f"{path} was not written by audiograph export, or is damaged") from None
    raise InputError(f"{path} has checkpoint format {version}, newer than {FORMAT_VERSION}; upgrade audiograph")


def format_1_metadata(about: Mapping[str, str]) -> dict[str, Any]:
    """Such an export holds no recipe, but the little that prediction needs, except for the background's name."""
    rate, samples = int(about["sample_rate"]), int(about["samples"])
    recipe: dict[str, Any] = {name: {} for name in SECTIONS} | {"data": {"background": "background"}}
    recipe["audio"] = {"sample_rate": rate, "window": samples / rate, "fill": about["fill"], "fft": 32, "hop": 32}
    learned = {name: json.loads(about[name]) for name in ("classes", "multi_label")}
    return {"format_version": 1, "recipe": recipe, **learned}
