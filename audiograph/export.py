"""Write a model as ONNX, from waveform to scores."""

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Location
from audiograph.inference.exports import is_export
from audiograph.models.spec import checkpoint_path
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free


class ExportOptions(UsesCheckpoint):
    example = "audiograph export out=model.onnx"

    out: Location
    """The .onnx file to write."""


def run(options: ExportOptions) -> int:
    checkpoint = checkpoint_path(options.checkpoint)
    if is_export(checkpoint):
        raise InputError(f"{checkpoint} is an export already; give the .safetensors file as checkpoint")
    check_free(options.out, options.overwrite, [checkpoint])
    from audiograph.models.onnx_export import export_onnx

    export_onnx(checkpoint, options.out)
    say(f"written to {options.out}")
    return 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
