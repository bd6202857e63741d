"""Show each class along time, a clip's graph, the moments that pooling grouped, and how much each group mattered."""

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Amount, Channel, Location, Positive
from audiograph.runtime.console import say
from audiograph.runtime.errors import AudioError, InputError


class ExplainOptions(UsesCheckpoint):
    example = "audiograph explain input=garden.wav start=12 out=garden.html"

    input: Location
    """The recording."""
    start: Amount | None = None
    """Second at which the stretch begins (default: the whole file)."""
    end: Positive | None = None
    """Second at which it ends. Of a long stretch, the most confident window is shown."""
    channel: Channel | None = None
    """Channel to listen to, from 1 (default: a mix of all)."""
    out: Location | None = None
    """An .html or .png file (default: the page on standard output)."""


def run(options: ExplainOptions) -> int:
    from audiograph.inference.explanation import explain
    from audiograph.inference.predictor import Predictor
    from audiograph.models.spec import checkpoint_path
    from audiograph.reports.explanation_figures import headline
    from audiograph.reports.explanation_page import check_out, page, save

    path, out = options.input, options.out
    if not path.is_file():
        raise InputError(f"input={path} " + ("is not a single recording" if path.exists() else "does not exist"))
    if out:
        check_out(out, options.overwrite, [path, checkpoint_path(options.checkpoint)])
    predictor = Predictor(options.checkpoint, "cpu")
    try:
        found = explain(predictor, path, start=options.start, end=options.end, channel=options.channel)
    except AudioError as error:  # with one recording, nothing is left to do
        raise InputError(str(error)) from None
    if out:
        save(found, out, options.overwrite)
    else:
        print(page(found))
    say(f"{found.window.start:.2f} to {found.window.end:.2f} s: {headline(found)}" + (f"; see {out}" if out else ""))
    return 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
