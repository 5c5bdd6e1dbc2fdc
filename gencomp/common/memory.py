"""A quick refusal of work that cannot fit."""

import psutil

from gencomp.common.settings import InputError


def require_memory(n_bytes: float, what: str) -> None:
    if n_bytes > 2**26 and n_bytes > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            "is free."
        )


def require_room(name: str, n_parameters: int, bytes_a_parameter: int = 64) -> None:
    """For training, with counts, moments and copies."""
    what = f"This {name}, with {n_parameters:,} parameters,"
    require_memory(n_parameters * bytes_a_parameter, what)
