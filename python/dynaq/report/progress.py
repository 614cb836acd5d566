"""A progress bar on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(label: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the amount of work done so far.

    With `show=None` the bar appears only on a terminal, and only once the job proves long.
    """
    wanted = sys.stderr is not None and (sys.stderr.isatty() if show is None else show)
    due = time.monotonic() + (_PATIENCE_SECONDS if show is None else 0.0)
    with ExitStack() as stack:
        draw: Callable[[float], None] | None = None

        def update(done: float) -> None:
            nonlocal draw
            if draw is None and wanted and time.monotonic() >= due:
                draw = stack.enter_context(_rich_bar(label, total, transient=show is None))
            if draw is not None:
                draw(done)

        update(0)
        yield update


@contextmanager
def _rich_bar(label: str, total: float, transient: bool) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=transient, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.update(task, completed=done)
