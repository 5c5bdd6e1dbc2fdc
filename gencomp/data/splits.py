"""Training, validation and test rows, resident in memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch import Tensor

from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded
from gencomp.data.cache import split_order
from gencomp.data.options import SplitOptions
from gencomp.data.summary import Summary, summarise
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Parts(NamedTuple):
    """What a reader gives. Validation and test may have no rows."""

    train: Batch
    validation: Batch
    test: Batch
    schema: Schema
    left_out: Mapping[str, str] = {}  # why each other column is no variable
    notes: Sequence[str] = ()


def with_held_out(parts: Parts, options: SplitOptions) -> Parts:
    """Validation and test rows, where there are none, come out of the training rows."""
    lacking = [name for name in ("validation", "test") if not len(getattr(parts, name))]
    if not lacking or not options.held_out:
        return parts
    n_rows = len(parts.train)
    each = max(1, round(options.held_out * n_rows))
    sizes = [n_rows - each * len(lacking), *[each] * len(lacking)]
    if sizes[0] < 1:
        raise InputError(f"The data has {n_rows} row(s), too few to hold any out.")
    pieces = zip(
        ["train", *lacking], split_order(n_rows, options.split_seed).split(sizes), strict=True
    )
    split: dict[str, Any] = {name: parts.train[rows] for name, rows in pieces}
    return parts._replace(**split)


class Rows(NamedTuple):
    """The splits as tensors of codes, with NaN for a gap. Any query takes them."""

    train: Tensor
    validation: Tensor
    test: Tensor
    sizes: tuple[int, ...]


class Splits(LightningDataModule):
    """Holds the given parts. A subclass may leave them out and `read` its own on first use."""

    name: str
    presets: tuple[str, ...] = ()  # the sections of a recipe that are about this data

    def __init__(self, parts: Parts | None = None, name: str = "array") -> None:
        super().__init__()
        self.given, self.name = parts, name

    def read(self) -> Parts:
        assert self.given is not None
        return self.given

    @cached_property
    def parts(self) -> Parts:
        parts = self.read()
        n_rows, n_variables = parts.train.shape
        if not n_rows or not n_variables:
            raise InputError(f"The training data has {n_rows} rows and {n_variables} variables.")
        shape = parts.schema.image_shape
        if shape and (
            len(shape) not in (2, 3) or math.prod(shape) != n_variables or min(shape) < 1
        ):
            raise InputError(
                f"image_shape={list(shape)} must be (height, width) or (height, width, channels), "
                f"with {n_variables} entries in all."
            )
        # A split without gaps trains as fast, and has the same fingerprint, as if none had any.
        train, validation, test = (
            part if part.has_gaps else replace(part, observed=None) for part in parts[:3]
        )
        return parts._replace(train=train, validation=validation, test=test)

    @property
    def settings(self) -> dict[str, Any]:
        """What it takes to read the data again, if it came from files."""
        return dict(self.options.model_dump(mode="json")) if hasattr(self, "options") else {}

    @property
    def train(self) -> Batch:
        return self.parts.train

    @property
    def validation(self) -> Batch:
        return self.parts.validation

    @property
    def test(self) -> Batch:
        return self.parts.test

    @property
    def schema(self) -> Schema:
        return self.parts.schema

    @cached_property
    def rows(self) -> Rows:
        train, validation, test = (
            Coded.of(part.floats() if part.has_gaps else part.values, self.schema)
            for part in self.parts[:3]
        )
        return Rows(train, validation, test, self.schema.sizes)

    @cached_property
    def summary(self) -> Summary:
        """How the data was read; print it."""
        return summarise(self.name, *self.parts)

    @cached_property
    def fingerprint(self) -> str:
        """Equal exactly when two runs saw the same rows, of the same kinds, in the same splits."""
        parts = self.parts[:3]
        more = [own for part in parts for own in (part.observed, part.weights)]
        kinds = [] if self.schema.is_binary else [self.schema.sizes]
        is_plain = all(tensor is None for tensor in more)
        return digest(*(part.values for part in parts), *([] if is_plain else more), *kinds)

    def _batches(self, rows: Batch, size: int | None = None, most: int | None = None) -> "Batches":
        """Only a classifier gets labels, and all of it is on the model's device."""
        model = self.trainer.lightning_module if self.trainer else None
        if not getattr(model, "uses_labels", False):
            rows = replace(rows, labels=None)
        if self.trainer:
            rows = rows.to(self.trainer.strategy.root_device)
        return Batches(rows, size, getattr(model, "seed", 0), self.trainer, most)

    def train_dataloader(self) -> "Batches":
        model: Any = self.trainer.lightning_module if self.trainer else None
        if not hasattr(model, "options"):
            return self._batches(self.train, 64)
        return self._batches(self.train, model.options.batch_size, model.options.epoch_rows)

    def val_dataloader(self) -> "Batches":
        return self._batches(self.validation)

    def test_dataloader(self) -> "Batches":
        return self._batches(self.test)


class Batches:
    """Batches indexed straight from the rows, in an order fixed by the seed and the epoch."""

    def __init__(
        self,
        rows: Batch,
        size: int | None = None,
        seed: int = 0,
        trainer: Trainer | None = None,
        epoch_rows: int | None = None,
    ) -> None:
        self.rows, self.size = rows, size or max(1, len(rows))
        self.seed, self.trainer = seed, trainer
        self.epoch_rows = min(len(rows), epoch_rows) if size and epoch_rows else len(rows)

    def __len__(self) -> int:
        return math.ceil(self.epoch_rows / self.size)

    def __iter__(self) -> Iterator[Batch]:
        yield from self.of_epoch(self.trainer.current_epoch if self.trainer else 0)

    def of_epoch(self, epoch: int) -> Iterator[Batch]:
        rows = self.rows
        generator = stream(self.seed, "order", epoch)
        if 0 < len(rows) == self.epoch_rows <= self.size:
            yield rows  # a way of fitting that takes no weights draws by them itself
        elif rows.weights is not None:
            yield from rows.resampled(generator)[: self.epoch_rows].split(self.size)
        elif len(rows):
            order = torch.randperm(len(rows), generator=generator)[: self.epoch_rows]
            yield from (rows[part] for part in order.to(rows.values.device).split(self.size))


def epoch_batches(trainer: Any) -> Batches:
    """Of one of the model's epochs. The Trainer may be taking several to a step."""
    batches: Batches = getattr(trainer.train_dataloader, "batches", trainer.train_dataloader)
    return batches


def batches_an_epoch(trainer: Any) -> int:
    batches = epoch_batches(trainer)
    return (
        int(trainer.num_training_batches) if batches is trainer.train_dataloader else len(batches)
    )
