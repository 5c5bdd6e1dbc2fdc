"""Progress bars with the time remaining."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def progress_bar(items: Iterable[Any] | None, name: str, total: int, done: int = 0) -> Any:
    """Short work shows none, and a log file gets a line every half minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(
        items,
        name,
        total,
        disable=_quiet.get(),
        leave=False,
        position=None if sys.stderr.isatty() else 0,  # a file has no cursor to move between bars
        initial=done,
        delay=max(1.0, seconds),
        mininterval=seconds,
        maxinterval=2 * seconds,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}",
    )
