"""Writes that leave either the old file or the whole new one, and reads that notice damage."""

import io
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gencomp.common.settings import InputError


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


def is_writable(folder: Path) -> bool:
    """Found by trying, as permissions say nothing of a read-only mount. It makes the folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def serialised(content: Any) -> memoryview:
    """What `torch.save` would write. Its own writer hides the cause when a disk is full."""
    import torch  # reports write files too, and need no torch

    torch.save(content, buffer := io.BytesIO())
    return buffer.getbuffer()


def deserialised(path: Path) -> Any:
    """What `torch.load` gives, once the checksums that it ignores have been checked."""
    import torch

    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # torch reads a member that is marked as a folder as if it were empty.
            is_whole = not any(member.external_attr for member in archive.infolist())
            if is_whole and archive.testzip() is None:
                return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # zipfile and pickle raise a dozen types on damage
        pass
    raise InputError(f"{path} is cut short, damaged or not one of gencomp's files.")
