"""Making moments final without waiting for the next window, so that live events are not a hop late.

Once a window is scored, all before the place where the next is due is final. Only a recording's last window starts
earlier than it is due, so its moments before that place get no weight: in a file too, which then gives the same rows.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from audiograph.inference.decision import ScoredWindow


def with_final_steps(
    windows: Iterable[ScoredWindow], hop: float, step_seconds: float
) -> Iterator[tuple[ScoredWindow, int, int]]:
    """Each window, how many of its steps were final before it, and the first step that is not final after it."""
    origin, final = None, 0
    for index, window in enumerate(windows, 1):
        assert window.moments is not None
        origin = window.start if origin is None else origin
        first = round(window.start / step_seconds)
        late = max(final - first, 0)
        due = round(min(origin + index * hop, window.end) / step_seconds)
        final = max(final, min(due, first + len(window.moments)))
        yield window, late, final


def without_late_moments(windows: Iterable[ScoredWindow], hop: float, step_seconds: float) -> Iterator[ScoredWindow]:
    for window, late, _ in with_final_steps(windows, hop, step_seconds):
        assert window.weights is not None
        yield window._replace(weights=window.weights * (np.arange(len(window.weights)) >= late)) if late else window


def settled_early(windows: Iterable[ScoredWindow], hop: float, step_seconds: float) -> Iterator[ScoredWindow]:
    """Follow each window with an empty one where the next is due, at which `timeline` yields all before it."""

    def part(window: ScoredWindow, first: int, kept: slice) -> ScoredWindow:
        assert window.moments is not None and window.weights is not None
        return window._replace(start=first * step_seconds, moments=window.moments[kept], weights=window.weights[kept])

    for window, late, final in with_final_steps(windows, hop, step_seconds):
        yield part(window, round(window.start / step_seconds) + late, slice(late, None))
        yield part(window, final, slice(0))
