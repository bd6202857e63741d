"""Making moments final without waiting for the next window, so that live events are not a hop late."""

from collections.abc import Iterable, Iterator

from audiograph.inference.decision import ScoredWindow


def settled_early(windows: Iterable[ScoredWindow], hop: float, step_seconds: float) -> Iterator[ScoredWindow]:
    """Follow each window with an empty one where the next is due, which tells `timeline` that all before is final.

    A recording's last window starts earlier than it is due, so it loses its moments before that point. Files are
    treated alike, and so give the same rows as live audio.
    """

    def part(window: ScoredWindow, first: int, kept: slice) -> ScoredWindow:
        assert window.moments is not None and window.weights is not None
        return window._replace(start=first * step_seconds, moments=window.moments[kept], weights=window.weights[kept])

    origin, final = None, 0
    for index, window in enumerate(windows, 1):
        assert window.moments is not None
        origin = window.start if origin is None else origin
        first = round(window.start / step_seconds)
        final = max(final, first)
        yield part(window, final, slice(final - first, None))
        due = round(min(origin + index * hop, window.end) / step_seconds)
        final = max(final, min(due, first + len(window.moments)))
        yield part(window, final, slice(0))
