"""Keeping the final model in step with the folds, and its export in step with the model."""

from collections.abc import Mapping
from typing import Any

from audiograph.models.checkpoint import amend_checkpoint
from audiograph.models.spec import read_spec
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import content_hash
from audiograph.training.run_folder import FoldFolder


def calibrate_final(final: FoldFolder, learned: Mapping[str, Any]) -> None:
    """Give the model what the folds have `learned`, again whenever more of them are in."""
    if final.uncalibrated.exists() or read_spec(final.model).model_dump(include=set(learned)) != learned:
        final.export.unlink(missing_ok=True)
        amend_checkpoint(final.weights, final.model, learned)
        final.uncalibrated.unlink(missing_ok=True)


def export_final(final: FoldFolder) -> None:
    # An export names the hash of its checkpoint in its metadata, which comes last in the file.
    if final.export.exists() and content_hash(final.model).encode() in final.export.read_bytes():
        return
    from torch.onnx import OnnxExporterError

    from audiograph.models.onnx_export import export_onnx

    final.export.unlink(missing_ok=True)
    try:
        export_onnx(final.model, final.export)
    except (InputError, OnnxExporterError) as error:
        say(f"not exported, so it will run on torch: {str(error).splitlines()[0]}")
