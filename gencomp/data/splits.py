"""Training, validation and test rows, resident in memory."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch import Tensor

from gencomp.seeds import digest, stream
from gencomp.settings import InputError

if TYPE_CHECKING:
    from gencomp.data.coding import Coding


class Labels(NamedTuple):
    """Each row's place in `classes`, or -1 if it has no label."""

    train: Tensor
    validation: Tensor
    test: Tensor
    classes: list[Any]


class Rows(NamedTuple):
    """Codes (see `gencomp.codes`). Validation and test may have no rows."""

    train: Tensor
    validation: Tensor
    test: Tensor
    image_shape: tuple[int, ...] | None = None
    coding: "Coding | None" = None  # how a table's columns map to the codes
    sizes: tuple[int, ...] | None = None  # of the variables, unless all are binary
    labels: Labels | None = None

    @property
    def space(self) -> str:
        """What a likelihood is over. Figures in different spaces are not comparable."""
        if self.sizes is None:
            return "binary"
        if not any(self.sizes):
            return "grey" if self.image_shape else "real"
        return "categorical" if all(self.sizes) else "mixed"


class Splits(LightningDataModule):
    """Holds the given rows. A subclass may leave them out and `read` its own on first use."""

    name: str

    def __init__(self, rows: Rows | None = None, name: str = "array") -> None:
        super().__init__()
        self.given, self.name = rows, name

    def read(self) -> Rows:
        assert self.given is not None
        return self.given

    @cached_property
    def rows(self) -> Rows:
        rows = self.read()
        n_rows, n_variables = rows.train.shape
        if not n_rows or not n_variables:
            raise InputError(f"The training data has {n_rows} rows and {n_variables} variables.")
        for name, part in (("validation", rows.validation), ("test", rows.test)):
            if part.shape[1] != n_variables:
                raise InputError(
                    f"The {name} rows have {part.shape[1]} variables, not {n_variables}."
                )
        shape = rows.image_shape
        if shape and (
            len(shape) not in (2, 3) or math.prod(shape) != n_variables or min(shape) < 1
        ):
            raise InputError(
                f"image_shape={list(shape)} must be (height, width) or (height, width, channels), "
                f"with {n_variables} entries in all."
            )
        return rows

    @cached_property
    def fingerprint(self) -> str:
        """Equal exactly when two runs saw the same rows in the same splits."""
        return digest(self.rows.train, self.rows.validation, self.rows.test)

    def _batches(self, part: int, size: int | None = None) -> "Batches":
        """A classifier gets labels too, and all of it is on the model's device."""
        model = self.trainer.lightning_module if self.trainer else None
        rows, labels = self.rows[:3][part], None
        if self.rows.labels and getattr(model, "uses_labels", False):
            labels = self.rows.labels[:3][part]
        if self.trainer:
            device = self.trainer.strategy.root_device
            rows, labels = rows.to(device), None if labels is None else labels.to(device)
        return Batches(rows, size, getattr(model, "seed", 0), self.trainer, labels)

    def train_dataloader(self) -> "Batches":
        model = self.trainer.lightning_module if self.trainer else None
        return self._batches(0, getattr(model, "batch_size", 64))

    def val_dataloader(self) -> "Batches":
        return self._batches(1)

    def test_dataloader(self) -> "Batches":
        return self._batches(2)


class Batches:
    """Batches indexed straight from the rows, in an order fixed by the seed and the epoch."""

    def __init__(
        self,
        rows: Tensor,
        size: int | None = None,
        seed: int = 0,
        trainer: Trainer | None = None,
        labels: Tensor | None = None,
    ) -> None:
        self.rows, self.labels, self.size = rows, labels, size or max(1, len(rows))
        self.seed, self.trainer = seed, trainer

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self.of_epoch(self.trainer.current_epoch if self.trainer else 0)

    def of_epoch(self, epoch: int) -> Iterator[Any]:
        rows, labels = self.rows, self.labels
        if len(self) == 1:
            yield rows if labels is None else (rows, labels)
        elif len(self) > 1:
            order = torch.randperm(len(rows), generator=stream(self.seed, "order", epoch))
            for part in order.to(rows.device).split(self.size):
                batch = rows.index_select(0, part)
                yield batch if labels is None else (batch, labels[part])
