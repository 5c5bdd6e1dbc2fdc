"""Numba's threads beside torch's, in a process that has Python threads of its own or forks."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import torch

_workqueue = threading.Lock()


def use_torch_threads() -> int:
    """Give kernels as many threads as torch has, so that one setting governs both."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Numba's start-up resets the OpenMP pool that they share
    return int(numba.get_num_threads())


def taking_turns(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Without OpenMP or TBB, as on macOS, Numba aborts if two threads run parallel kernels."""

    @wraps(kernel, updated=())
    def launch(*arguments: Any) -> Any:
        numba.get_num_threads()  # which chooses the layer
        if numba.threading_layer() != "workqueue":
            return kernel(*arguments)
        with _workqueue:
            return kernel(*arguments)

    return launch


def _after_fork() -> None:
    """A child lacks the threads of its parent's OpenMP pool, and would wait for them for ever.

    One thread never touches the pool. Numba would end the child all the same, unless it is told
    that this process is the one that it started in.
    """
    global _workqueue
    _workqueue = threading.Lock()
    if pool := sys.modules.get("numba.np.ufunc.omppool"):
        ctypes.CFUNCTYPE(None, ctypes.c_int)(pool.launch_threads)(1)
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
