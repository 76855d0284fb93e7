"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(
    title: str, total: int, *, done: int = 0, show: bool | None = True
) -> Iterator[Callable[..., None]]:
    """Yield `advance(count=1, note="")`. A note is printed as a line, so a log file has it too.

    If `show` is None, only a terminal or a notebook gets the bar.
    """
    console = None if show is False else Console(stderr=True)
    if console is None or not (show or console.is_terminal or console.is_jupyter):
        yield lambda count=1, note="": None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task(title, total=total, completed=done)

        def advance(count: int = 1, note: str = "") -> None:
            progress.advance(bar, count)
            if note:
                console.print(note, markup=False, highlight=False, soft_wrap=True)

        yield advance
