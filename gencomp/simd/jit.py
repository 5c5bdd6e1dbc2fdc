"""How kernels are compiled, and their threads and memory."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

# Reference counting is off in helpers: it costs more than their work, and they allocate nothing.
helper: Callable[[Callable[..., Any]], Any] = numba.njit(
    forceinline=True, error_model="numpy", _nrt=False
)
serial: Callable[[Callable[..., Any]], Any] = numba.njit(
    cache=True, nogil=True, error_model="numpy"
)
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    cache=True, nogil=True, parallel=True, error_model="numpy"
)


def use_torch_threads() -> int:
    """Give kernels as many threads as torch has, so that one setting governs both."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Numba's start-up resets the OpenMP pool that they share
    return int(numba.get_num_threads())


def aligned_zeros(shape: tuple[int, ...], dtype: torch.dtype) -> np.ndarray:
    """torch aligns to a cache line and NumPy does not; a load across two lines costs double."""
    return torch.zeros(shape, dtype=dtype).numpy()
