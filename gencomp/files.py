"""Writes that leave either the old file or the whole new one."""

import io
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def serialised(content: Any) -> memoryview:
    """What `torch.save` would write. Its own writer hides the cause when a disk is full."""
    import torch  # reports write files too, and need no torch

    torch.save(content, buffer := io.BytesIO())
    return buffer.getbuffer()
