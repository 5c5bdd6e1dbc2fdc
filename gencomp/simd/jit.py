"""How kernels are compiled, and their threads and memory."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from gencomp.common.seeds import digest
from gencomp.common.threads import taking_turns
from gencomp.common.threads import use_torch_threads as use_torch_threads

Decorator = Callable[[Callable[..., Any]], Any]


@cache
def _source_hash(subpackage: str) -> str:
    folders = (Path(__file__).parent, Path(__file__).parents[1] / subpackage)
    return digest(*(path.read_bytes() for own in folders for path in sorted(own.rglob("*.py"))))


class _OptionalCache(FunctionCache):
    """A full disk or quota costs the next run a compilation, and stops nothing."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def cached(**options: Any) -> Decorator:
    """Numba notices a change in a kernel's own file alone, so after an upgrade it would run old
    helpers. It names the cache after the function, which we therefore name after all its source.
    """

    def compile_later(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "_" + _source_hash(function.__module__.split(".")[1])[:8]
        compiled = numba.njit(error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # Numba has no folder that it may write to
            compiled._cache = _OptionalCache(function)
        return compiled

    return compile_later


# Reference counting is off in helpers: it costs more than their work, and they allocate nothing.
helper: Decorator = numba.njit(forceinline=True, error_model="numpy", _nrt=False)
leaf = cached(_nrt=False)  # a helper too large to inline
serial = cached(nogil=True)


def kernel(function: Callable[..., Any]) -> Any:
    """A loop over `prange`, to be called from Python after `use_torch_threads`."""
    return taking_turns(cached(nogil=True, parallel=True)(function))


@serial
def aligned(spare: Any) -> Any:
    """A flat array from its first whole cache line on: a load across two lines costs double."""
    return spare[-np.int64(spare.ctypes.data) % 64 // spare.itemsize :]


@helper
def part(number: int, n_parts: int, size: int) -> Any:
    """Where one of several equal shares of work begins and ends."""
    return np.int64(number) * size // n_parts, (np.int64(number) + 1) * size // n_parts
