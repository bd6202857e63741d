"""Messages and progress. All of it goes to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from audiograph.runtime.text import printable

LOG_INTERVAL_SECONDS = 20


def say(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the amount done: a bar in a terminal, a line now and then in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda amount: bar.update(task, completed=amount)
        return

    started = logged = time.monotonic()

    def log(amount: float) -> None:
        nonlocal logged
        if done < amount < total and time.monotonic() - logged >= LOG_INTERVAL_SECONDS:
            logged = time.monotonic()
            left = (logged - started) * (total - amount) / (amount - done)
            say(f"{title}: {amount / total:.0%}, about {duration(left)} left")

    yield log
