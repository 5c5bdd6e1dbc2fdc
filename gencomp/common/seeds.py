"""Random streams and fingerprints that depend on their inputs alone."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def digest(*parts: object) -> str:
    """Sixteen hex digits that identify tensors by their content and anything else by its repr."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, torch.Tensor):
            hashed.update(f"{part.dtype}{tuple(part.shape)}".encode())
            hashed.update(part.detach().cpu().flatten().contiguous().numpy().data)
        else:
            hashed.update(repr(part).encode())
        hashed.update(b"\0")
    return hashed.hexdigest()[:16]


def seed_of(*key: object) -> int:
    return int(digest(*key), 16)


def stream(*key: object) -> torch.Generator:
    """The generator named by `key`. Naming one for each step leaves no state to save on resume."""
    return torch.Generator().manual_seed(seed_of(*key))


@contextmanager
def seeded_globally(device: torch.device, *key: object) -> Iterator[None]:
    """For code that draws from torch's own generators. They are as before afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed_of(*key))
        if device.type == "cuda":
            torch.cuda.manual_seed(seed_of(*key))
        yield
