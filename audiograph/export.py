"""Write a model as ONNX, from waveform to scores."""

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Location
from audiograph.models.spec import checkpoint_path
from audiograph.runtime.console import say
from audiograph.runtime.files import check_free


class ExportOptions(UsesCheckpoint):
    example = "audiograph export out=esc50.onnx"

    out: Location
    """The .onnx file to write."""


def run(options: ExportOptions) -> int:
    check_free(options.out, options.overwrite)
    from audiograph.models.onnx_export import export_onnx

    export_onnx(checkpoint_path(options.checkpoint), options.out)
    say(f"written to {options.out}")
    return 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
