"""Progress bars."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], object]
"""Told how many more steps are done. Any thread may call it."""


def silent(steps: int) -> None:
    """Show no progress."""


@contextmanager
def progress_bar(verbose: int, label: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Show a tqdm bar if `verbose`, and yield the function that advances it."""
    if not verbose:
        yield silent
        return
    from tqdm.auto import tqdm  # slow to import

    lock = threading.Lock()
    with tqdm(desc=label, total=total, unit=unit) as bar:

        def advance(steps: int) -> None:
            with lock:
                bar.update(steps)

        yield advance
