"""Progress of long estimates: shown while they run, and kept on disk so that they resume."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from gencomp.common.files import atomic, deserialised, serialised
from gencomp.common.progress import progress_bar

SECONDS_BETWEEN_SAVES = 10.0

Item = TypeVar("Item")


class Journal:
    """The state of each named annealing run. `path` must be particular to the estimate."""

    def __init__(self, path: Path | None = None, show_progress: bool = False) -> None:
        self.path, self.show_progress = path, show_progress
        self.runs: dict[str, Any] = {}
        if path and path.exists():
            self.runs = deserialised(path)
        self.saved_at = time.monotonic()

    def recall(self, name: str, device: torch.device) -> tuple[Tensor, list[Tensor]] | None:
        if name not in self.runs:
            return None
        states, gains = self.runs[name]
        return states.to(device).float(), list(gains)

    def record(self, name: str, states: Tensor, gains: list[Tensor]) -> None:
        if self.path is None:
            return
        self.runs[name] = (states.bool(), list(gains))
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            with atomic(self.path) as partial:
                partial.write_bytes(serialised(self.runs))
            self.saved_at = time.monotonic()

    def progress(self, items: list[Item], done: int, name: str) -> Iterable[Item]:
        left = items[done:]
        return progress_bar(left, name, len(items), done) if self.show_progress else left

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
