"""A quick refusal of work that cannot fit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from gencomp.common.settings import UnsuitedError

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 of cgroups leaves unnamed: the files of the limit and the use, and
# the prefix in memory.stat of figures that include a group's children.
GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(n_bytes: float, what: str, device: torch.device | None = None) -> None:
    """`device` is where the work will be, if that may be a GPU."""
    if n_bytes <= 2**26:
        return
    if device is not None and device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free, where = torch.cuda.mem_get_info(device)[0] + spare, " on the GPU"
    else:
        free, where = psutil.virtual_memory().available, ""
        if (allowed := min(_left_by_groups(), default=math.inf)) < free:
            free, where = int(allowed), " within this job's limit"
    if n_bytes > free:
        raise UnsuitedError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free{where}."
        )


def require_room(name: str, n_parameters: int, bytes_a_parameter: int = 64) -> None:
    """For training, with counts, moments and copies."""
    what = f"This {name}, with {n_parameters:,} parameters,"
    require_memory(n_parameters * bytes_a_parameter, what)


def _left_by_groups() -> Iterator[int]:
    """Slurm and containers limit a cgroup, which may be this process's own or one above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in GROUP_FILES:
            continue
        *names, prefix = GROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (GROUPS / controller / path for path in (own, *own.parents)):
            with suppress(OSError, ValueError):  # a container hides the group, or it says "max"
                limit, used = (int((folder / name).read_text()) for name in names)
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # Cached files count as used, and are dropped when the memory is needed.
                cached = sum(int(stats.get(f"{prefix}{k}active_file", 0)) for k in ("", "in"))
                yield max(0, limit - used + cached)
