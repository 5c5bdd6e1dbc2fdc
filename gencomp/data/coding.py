"""How a table's columns become variables, and back."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gencomp.codes import MISSING, MOST_CATEGORIES
from gencomp.data.spelling import MEANINGS, canonical, number, opposite
from gencomp.data.variables import AnyVariable, Categorical, Real, Variable, variable_from
from gencomp.settings import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def is_frame(value: Any) -> bool:
    """Whoever holds a DataFrame has imported pandas, so others need not wait for it."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def has_header(frame: "DataFrame") -> bool:
    return list(frame.columns) != list(range(frame.shape[1]))


def column_names(frame: "DataFrame") -> list[str]:
    """Without a header, columns are numbered from 0."""
    names = [str(name).strip() for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two columns are named '{repeated[0]}'; rename one.")
    return names


class Rules(NamedTuple):
    """What to do with columns that are not two-valued."""

    ignore: Collection[str] = ()
    one_hot: Collection[str] = ()
    thresholds: Mapping[str, float] = {}
    categorical: Collection[str] = ()
    space: str = "binary"  # of the rest; in a mixed one, numbers are real and words categorical


@dataclass(frozen=True)
class Coding:
    variables: list[AnyVariable]
    columns: list[str]  # of the training table, ignored ones too
    named: bool  # whether it had a header

    @classmethod
    def learn(cls, frames: Sequence["DataFrame"], rules: Rules = Rules()) -> Self:  # noqa: B008
        names = column_names(frames[0])
        for name in (*rules.ignore, *rules.one_hot, *rules.thresholds, *rules.categorical):
            if name not in names:
                raise InputError(f"There is no column '{name}' among {_listed(names)}.")
        used = [name for name in names if name not in rules.ignore]
        draft = cls([Variable(name, "", "") for name in used], names, has_header(frames[0]))
        found: dict[str, dict[str, str]] = {name: {} for name in used}
        for frame in frames:
            for name, position in draft.locate(frame).items():
                if name not in rules.thresholds:
                    _collect(frame.iloc[:, position], found[name])
        pairs = Counter(_ordered(values) for values in found.values() if len(values) == 2)
        usual = max(pairs, key=pairs.__getitem__, default=("0", "1"))
        variables = [v for name in used for v in _variables(name, found[name], usual, rules)]
        return cls(variables, names, draft.named)

    @classmethod
    def plain(cls, n_variables: int, sizes: Sequence[int] | None = None) -> Self:
        """The coding of a model that was fitted to an array."""
        names, variables = [str(index) for index in range(n_variables)], list[AnyVariable]()
        for name, size in zip(names, sizes or [2] * n_variables, strict=True):
            other = Categorical(name, tuple(map(str, range(size)))) if size else Real(name)
            variables.append(Variable(name, "0", "1") if size == 2 else other)
        return cls(variables, names, named=False)

    @property
    def sizes(self) -> tuple[int, ...] | None:
        sizes = tuple(variable.size for variable in self.variables)
        return None if set(sizes) <= {2} else sizes

    def locate(self, frame: "DataFrame") -> dict[str, int]:
        """Where each used column is: by name if both tables have names, else by position."""
        used = list(dict.fromkeys(variable.column for variable in self.variables))
        names = column_names(frame)
        by_name = has_header(frame) and (self.named or set(used) <= set(names))
        if not by_name and len(names) not in (len(self.columns), len(used)):
            raise InputError(
                f"The table has {len(names)} columns and the model {len(used)}, "
                "and without names on both sides they cannot be matched."
            )
        if not by_name:
            names = self.columns if len(names) == len(self.columns) else used
        positions = {name: position for position, name in enumerate(names)}
        if absent := [name for name in used if name not in positions]:
            raise InputError(f"The table lacks the columns {_listed(absent)}.")
        return {name: positions[name] for name in used}

    def encode(self, frame: "DataFrame") -> Tensor:
        positions, binary = self.locate(frame), self.sizes is None
        codes = np.empty((len(self.variables), len(frame)), np.uint8 if binary else np.float32)
        for row, variable in zip(codes, self.variables, strict=True):
            indices, cells = frame.iloc[:, positions[variable.column]].factorize()  # NaN gives -1
            values = np.array([*map(variable.code, cells), np.nan])
            row[:] = (np.nan_to_num(values, nan=MISSING) if binary else values).astype(row.dtype)[
                indices
            ]
        return torch.from_numpy(codes).T.contiguous()

    def decode(self, values: Tensor) -> dict[str, np.ndarray]:
        """Each column's likeliest values in the user's spelling, from values or marginals."""
        members: dict[str, list[int]] = {}
        for index, variable in enumerate(self.variables):
            members.setdefault(variable.column, []).append(index)
        columns = {}
        for name, indices in members.items():
            own, first = values[:, indices].numpy(), self.variables[indices[0]]
            if own.ndim == 3:  # a probability for each category
                own = own.argmax(axis=2) if isinstance(first, Categorical) else own[:, :, 1]
            if isinstance(first, Real):
                columns[name] = own[:, 0]
                continue
            if isinstance(first, Categorical):
                words, chosen = list(first.categories), own[:, 0].round().astype(int)
            elif first.one_hot:
                group = (self.variables[index] for index in indices)
                words, chosen = [v.on for v in group if isinstance(v, Variable)], own.argmax(axis=1)
            else:
                words, chosen = [first.off, first.on], (own[:, 0] > 0.5).astype(int)
            columns[name] = np.array(words, object)[chosen]
        return columns

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        variables = [variable_from(saved) for saved in record["variables"]]
        return cls(variables, record["columns"], record["named"])


def read_labels(columns: Sequence["Series"]) -> tuple[list[Tensor], list[str]]:
    """Each cell's place among the classes, or -1 where it is missing; and the classes."""
    found: dict[str, str] = {}
    for column in columns:
        _collect(column, found)
    variable, labels = Categorical("label", _ordered(found)), []
    for column in columns:
        indices, cells = column.factorize()
        places = np.nan_to_num([*map(variable.code, cells), -1], nan=-1).astype(int)
        labels.append(torch.from_numpy(places[indices]))
    return labels, list(variable.categories)


def _collect(column: "Series", found: dict[str, str]) -> None:
    """Add the column's values to a map from their canonical forms to their first spellings."""
    for cell in column.dropna().unique():
        if (value := canonical(cell)) is not None:
            found.setdefault(value, _spelling(cell))


def _spelling(cell: Any) -> str:
    return str(canonical(cell)) if isinstance(cell, float | np.floating) else str(cell).strip()


def _ordered(values: dict[str, str]) -> tuple[str, ...]:
    """Spellings with the 'off' one first: no before yes, numbers by size, words by alphabet."""
    if all(value in MEANINGS for value in values):
        by_meaning = {MEANINGS[value]: spelt for value, spelt in reversed(values.items())}
        return tuple(by_meaning[bit] for bit in sorted(by_meaning))
    return tuple(values[value] for value in sorted(values, key=lambda v: (number(v) or 0, v)))


def _variables(
    name: str, values: dict[str, str], usual: tuple[str, ...], rules: Rules
) -> Sequence[AnyVariable]:
    if name in rules.thresholds:
        threshold = rules.thresholds[name]
        return [Variable(name, f"<={threshold:g}", f">{threshold:g}", threshold=threshold)]
    spelt = _ordered(values)
    numeric = all(number(value) is not None for value in values)
    if name not in (*rules.one_hot, *rules.categorical):
        if rules.space == "real" or (rules.space == "mixed" and numeric and len(spelt) > 2):
            return [Real(name)]
        if rules.space == "binary" and len(spelt) > 2:
            raise InputError(
                f"Column '{name}' is not binary: it holds {_listed(spelt)}. Set "
                f"data.ignore=[{name}], +data.thresholds.{name}=NUMBER, data.one_hot=[{name}] or "
                f"data.label={name}; or, for a circuit, data.space=mixed."
            )
    if len(spelt) > MOST_CATEGORIES:
        raise InputError(
            f"Column '{name}' has {len(spelt):,} values, and at most {MOST_CATEGORIES:,} can be "
            f"categories. Set data.ignore=[{name}]."
        )
    if name in rules.one_hot:
        return [Variable(name, "", category, one_hot=True) for category in spelt]
    if len(spelt) > 2:
        return [Categorical(name, spelt)]
    # A constant column is spelt as the others are, so that a 1 among 1/2 columns means 'off'.
    if len(spelt) < 2 and len(usual) == 2 and set(values) <= set(map(canonical, usual)):
        spelt = usual
    elif len(spelt) < 2:
        only = spelt[0] if spelt else "0"
        spelt = (only, opposite(only))[:: -1 if MEANINGS.get(str(canonical(only))) else 1]
    return [Variable(name, spelt[0], spelt[1])]


def _listed(words: Sequence[str]) -> str:
    shown = ", ".join(f"'{word[:30]}'" for word in words[:6])
    return shown + (f" and {len(words) - 6:,} more" if len(words) > 6 else "")
