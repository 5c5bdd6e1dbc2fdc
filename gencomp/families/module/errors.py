"""An error in the user's code, as one line that says where it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from gencomp.common.settings import InputError, UnsuitedError
from gencomp.families.module.source import LIBRARIES

_NOT_THEIRS = (*LIBRARIES, str(Path(__file__).parent))


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """A comparison leaves such a model out and goes on. The traceback stays as the cause."""
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_NOT_THEIRS)]
        where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        cause = " ".join(str(error).split())
        raise UnsuitedError(f"{name} raised {type(error).__name__}{where}: {cause}") from error
