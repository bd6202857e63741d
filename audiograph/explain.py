"""Show a clip's graph, the moments that pooling grouped, and how much each group mattered."""

from typing import Annotated

from pydantic import Field

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.config.fields import Channel, Location, Positive
from audiograph.runtime.console import say
from audiograph.runtime.errors import InputError
from audiograph.runtime.files import check_free, write_bytes


class ExplainOptions(UsesCheckpoint):
    example = "audiograph explain input=garden.wav start=12 out=garden.html"

    input: Location
    """The recording."""
    start: Annotated[float, Field(ge=0)] | None = None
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
    from audiograph.reports.explanation_figures import headline, poster_figure
    from audiograph.reports.explanation_page import page

    if out := options.out:
        if out.suffix.lower() not in (".html", ".htm", ".png"):
            raise InputError(f"out={out} should end in .html or .png")
        check_free(out, options.overwrite)
    found = explain(Predictor(options.checkpoint, "cpu"), options.input, options.start, options.end, options.channel)
    if out is None:
        print(page(found))
    else:
        write_bytes(out, poster_figure(found) if out.suffix.lower() == ".png" else page(found).encode())
    say(f"{found.window.start:.2f} to {found.window.end:.2f} s: {headline(found)}" + (f"; see {out}" if out else ""))
    return 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
