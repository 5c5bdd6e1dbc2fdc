"""Split indices, drawn once and kept, so that no library upgrade can change a split."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor

from gencomp.common.files import atomic
from gencomp.common.settings import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("GENCOMP_CACHE") or platformdirs.user_cache_dir("gencomp"))


def split_order(n_rows: int, seed: int) -> Tensor:
    """A permutation of the rows. Jobs that race each write the same whole file, so none locks."""
    path = cache_folder() / "splits" / f"rows{n_rows}-seed{seed}.npy"
    try:
        order = np.load(path)
    except OSError:
        # NumPy promises never to change this generator's stream, so a read-only cache does no harm.
        order = np.random.RandomState(seed).permutation(n_rows)
        with suppress(OSError), atomic(path) as partial:
            np.save(partial, order)
    except (ValueError, EOFError):
        order = None
    if order is None or not np.array_equal(np.sort(order), np.arange(n_rows)):
        raise InputError(f"The cached split {path} is damaged; delete it.")
    return torch.from_numpy(order)
