"""The same rows split anew: once, or into folds in which every row is tested once."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gencomp.common.settings import InputError
from gencomp.data.cache import split_order
from gencomp.data.options import SplitOptions
from gencomp.data.splits import Parts, Splits, with_held_out

FOLDS, FEWEST_FOLDS = 5, 3
MOST_ROWS, MOST_VALUES = 1000, 100_000  # of a table that is cross-validated by default


class Resplit(Splits):
    def __init__(self, whole: Splits, parts: Parts, **changed: Any) -> None:
        super().__init__(parts, whole.name)
        self._settings = whole.settings and whole.settings | changed

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings


class Fold(NamedTuple):
    searching: Splits
    testing: Splits  # the same test rows, with the validation rows among the training rows
    places: Tensor  # of the test rows in the table


def held_out(whole: Splits, options: SplitOptions) -> Splits:
    return Resplit(whole, with_held_out(whole.parts, options), **options.model_dump())


def without_validation(data: Splits) -> Splits:
    return Resplit(data, data.parts._replace(validation=data.validation[:0]))


def is_small(n_rows: int, width: int) -> bool:
    """Too small for one split to tell models apart, and cheap enough to fit many times."""
    return n_rows <= MOST_ROWS and n_rows * width <= MOST_VALUES


def folds_of(whole: Splits, n_folds: int, split_seed: int) -> list[Fold]:
    """Each fold is validated on the next one's test rows, so no row helps to choose its model."""
    rows = whole.train
    if len(whole.validation) or len(whole.test):
        raise InputError(f"folds={n_folds}: this data has validation or test rows of its own.")
    if not FEWEST_FOLDS <= n_folds <= len(rows):
        raise InputError(f"folds={n_folds}: expected 1, or {FEWEST_FOLDS} to {len(rows):,}.")
    pieces = list(split_order(len(rows), split_seed).tensor_split(n_folds))

    def splits(train: list[Tensor], validation: Tensor, test: Tensor) -> Splits:
        parts = whole.parts._replace(
            train=rows[torch.cat(train)], validation=rows[validation], test=rows[test]
        )
        return Splits(parts, whole.name)

    folds = []
    for place in range(n_folds):
        test, validation, *train = pieces[place:] + pieces[:place]
        searching = splits(train, validation, test)
        folds.append(Fold(searching, splits([*train, validation], test[:0], test), test))
    return folds
