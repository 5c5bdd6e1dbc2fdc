"""How kernels are compiled, and their threads and memory."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from gencomp.common.seeds import digest

Decorator = Callable[[Callable[..., Any]], Any]


@cache
def _source_hash(subpackage: str) -> str:
    folders = (Path(__file__).parent, Path(__file__).parents[1] / subpackage)
    return digest(*(path.read_bytes() for own in folders for path in sorted(own.rglob("*.py"))))


def cached(**options: Any) -> Decorator:
    """Numba notices a change in a kernel's own file alone, so after an upgrade it would run old
    helpers. It names the cache after the function, which we therefore name after all its source.
    """

    def compile_later(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "_" + _source_hash(function.__module__.split(".")[1])[:8]
        return numba.njit(cache=True, error_model="numpy", **options)(function)

    return compile_later


# Reference counting is off in helpers: it costs more than their work, and they allocate nothing.
helper: Decorator = numba.njit(forceinline=True, error_model="numpy", _nrt=False)
leaf = cached(_nrt=False)  # a helper too large to inline
serial = cached(nogil=True)
kernel = cached(nogil=True, parallel=True)


def use_torch_threads() -> int:
    """Give kernels as many threads as torch has, so that one setting governs both."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Numba's start-up resets the OpenMP pool that they share
    return int(numba.get_num_threads())


@serial
def aligned(spare: Any) -> Any:
    """A flat array from its first whole cache line on: a load across two lines costs double."""
    return spare[-np.int64(spare.ctypes.data) % 64 // spare.itemsize :]


@helper
def part(number: int, n_parts: int, size: int) -> Any:
    """Where one of several equal shares of work begins and ends."""
    return np.int64(number) * size // n_parts, (np.int64(number) + 1) * size // n_parts
