"""Write a model as ONNX, from waveform to scores."""

from audiograph.audio.sampling import sample_windows
from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Location
from audiograph.inference.exports import is_export
from audiograph.models.spec import checkpoint_path, read_spec
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free


class ExportOptions(UsesCheckpoint):
    example = "audiograph export out=model.onnx"

    out: Location
    """The .onnx file to write."""
    quantise: Location | None = None
    """Folder of typical recordings, on which to calibrate a faster export with 8-bit layers."""


def run(options: ExportOptions) -> int:
    checkpoint = checkpoint_path(options.checkpoint)
    if is_export(checkpoint):
        raise InputError(f"{checkpoint} is an export already; give the .safetensors file as checkpoint")
    check_free(options.out, options.overwrite, [checkpoint])
    calibration = sample_windows(options.quantise, read_spec(checkpoint).audio) if options.quantise else None
    from audiograph.models.onnx_export import export_onnx

    export_onnx(checkpoint, options.out, calibration)
    say(f"written to {options.out}")
    return 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
