"""Which device computes, and whether the Triton kernels can run on it."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch

from gencomp.common.files import is_writable
from gencomp.common.settings import InputError

TRITON_CAPABILITY = (8, 0)  # Ampere; the products of int8 do not compile for older cards


def device_for(accelerator: str) -> torch.device:
    """`auto` is the first CUDA GPU that torch has code for, and otherwise the CPU."""
    if accelerator not in ("auto", "cpu", "gpu", "cuda"):
        raise InputError(f"trainer.accelerator={accelerator}: choose from auto, cpu, gpu")
    if accelerator != "cpu" and (index := _first_usable_gpu()) is not None:
        return torch.device(f"cuda:{index}" if index else "cuda")  # or torch's current one
    if accelerator in ("gpu", "cuda"):
        raise InputError(f"trainer.accelerator={accelerator}: torch can use no CUDA GPU here.")
    return torch.device("cpu")


def accelerator_for(name: str) -> str:
    """The same, in Lightning's words."""
    kind = device_for(name).type
    return name if name != "auto" else {"cuda": "gpu", "cpu": "cpu"}[kind]


@cache
def runs_triton(device: torch.device) -> bool:
    """Where it does not, a GPU runs the same algorithms in plain torch."""
    if device.type != "cuda" or torch.version.hip or not find_spec("triton"):
        return False
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler or torch.cuda.get_device_capability(device) < TRITON_CAPABILITY:
        return False  # Triton builds its launchers in C
    _give_triton_a_cache()
    return True


def _give_triton_a_cache() -> None:
    """It cannot compile without a folder to write to, and a job's home may be read-only."""
    from triton import knobs

    if not is_writable(Path(knobs.cache.dir)):
        knobs.cache.dir = tempfile.mkdtemp(prefix="triton")
        atexit.register(shutil.rmtree, knobs.cache.dir, ignore_errors=True)


@cache
def _first_usable_gpu() -> int | None:
    with warnings.catch_warnings(action="ignore"):  # torch takes a page to say the same
        for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
            major, minor = torch.cuda.get_device_capability(index)
            if torch.version.hip or _has_code_for(major, minor):
                if index:
                    torch.cuda.set_device(index)  # where Triton launches
                return index
            print(
                f"Passing over the {torch.cuda.get_device_name(index)}: this build of torch has "
                f"no code for sm_{major}{minor}.",
                file=sys.stderr,
            )
    return None


def _has_code_for(major: int, minor: int) -> bool:
    """A binary (sm) runs on later cards of its own generation, and PTX (compute) on all later."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )
