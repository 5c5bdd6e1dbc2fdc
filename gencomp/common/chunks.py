"""Work on many rows, a bounded number at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

import torch
from torch import Tensor

CELLS_AT_ONCE = 2**21


class _Rows(Protocol):
    """A tensor or a batch."""

    @property
    def shape(self) -> torch.Size: ...

    def __getitem__(self, index: Any) -> Any: ...

    def split(self, size: int, /) -> Sequence[Self]: ...


Rows = TypeVar("Rows", bound=_Rows)


def chunks(rows: Rows, width: int = 0) -> Sequence[Rows]:
    """Pieces small enough to work on in floats, `width` of them a row if more than its own."""
    return rows.split(max(1, CELLS_AT_ONCE // max(width, rows.shape[1], 1)))


def by_chunks(function: Callable[[Rows], Tensor], rows: Rows, width: int = 0) -> Tensor:
    """Apply `function` piece by piece, so that only the answer grows with the number of rows."""
    answer, done, pieces = None, 0, chunks(rows, width)
    if len(pieces) == 1:
        return function(rows).clone(memory_format=torch.contiguous_format)
    for chunk in pieces:
        part = function(chunk)
        if answer is None:
            answer = part.new_empty(rows.shape[0], *part.shape[1:])
        answer[done : done + len(part)] = part
        done += len(part)
    assert answer is not None
    return answer


def spread(rows: Rows, n: int) -> Rows:
    """At most `n` rows, evenly spaced, since a file may be sorted."""
    n = min(n, rows.shape[0])
    chosen: Rows = rows[torch.arange(n) * rows.shape[0] // max(n, 1)]
    return chosen
