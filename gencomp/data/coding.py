"""How a table's columns become binary variables, and back."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gencomp.codes import MISSING
from gencomp.data.spelling import MEANINGS, canonical, number, opposite
from gencomp.settings import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_CATEGORIES = 1000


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


@dataclass(frozen=True)
class Variable:
    """One binary variable: a column's two values, one of its categories, or a threshold on it."""

    column: str
    off: str
    on: str
    one_hot: bool = False
    threshold: float | None = None

    @property
    def name(self) -> str:
        return f"{self.column}={self.on}" if self.one_hot else self.column

    def code(self, cell: Any) -> int:
        value, pair = canonical(cell), (canonical(self.off), canonical(self.on))
        if value is None:
            return MISSING
        if self.one_hot:
            return int(value == pair[1])
        if value in pair:
            return pair.index(value)
        if self.threshold is not None and (size := number(value)) is not None:
            return int(size > self.threshold)
        if value in MEANINGS and all(word in MEANINGS for word in pair):
            return MEANINGS[value]
        expected = f"'{self.off}' or '{self.on}'" if self.threshold is None else "a number"
        raise InputError(f"Column '{self.column}' holds '{cell}'; expected {expected}.")


class Rules(NamedTuple):
    """What to do with columns that are not two-valued."""

    ignore: Collection[str] = ()
    one_hot: Collection[str] = ()
    thresholds: Mapping[str, float] = {}


@dataclass(frozen=True)
class Coding:
    variables: list[Variable]
    columns: list[str]  # of the training table, ignored ones too
    named: bool  # whether it had a header

    @classmethod
    def learn(cls, frames: Sequence["DataFrame"], rules: Rules = Rules()) -> Self:  # noqa: B008
        names = column_names(frames[0])
        for name in (*rules.ignore, *rules.one_hot, *rules.thresholds):
            if name not in names:
                raise InputError(f"There is no column '{name}' among {_listed(names)}.")
        used = [name for name in names if name not in rules.ignore]
        draft = cls([Variable(name, "", "") for name in used], names, has_header(frames[0]))
        found: dict[str, dict[str, str]] = {name: {} for name in used}  # canonical form → spelling
        for frame in frames:
            for name, position in draft.locate(frame).items():
                if name not in rules.thresholds:
                    for cell in frame.iloc[:, position].dropna().unique():
                        if (value := canonical(cell)) is not None:
                            found[name].setdefault(value, _spelling(cell))
        pairs = Counter(_ordered(values) for values in found.values() if len(values) == 2)
        usual = max(pairs, key=pairs.__getitem__, default=("0", "1"))
        variables = [v for name in used for v in _variables(name, found[name], usual, rules)]
        return cls(variables, names, draft.named)

    @classmethod
    def plain(cls, n_variables: int) -> Self:
        """The coding of a model that was fitted to an array."""
        names = [str(index) for index in range(n_variables)]
        return cls([Variable(name, "0", "1") for name in names], names, named=False)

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
        positions = self.locate(frame)
        codes = np.empty((len(self.variables), len(frame)), np.uint8)
        for row, variable in zip(codes, self.variables, strict=True):
            indices, cells = frame.iloc[:, positions[variable.column]].factorize()  # NaN gives -1
            row[:] = np.array([*map(variable.code, cells), MISSING], np.uint8)[indices]
        return torch.from_numpy(codes).T.contiguous()

    def decode(self, values: Tensor) -> dict[str, np.ndarray]:
        """Each column's likeliest values in the user's spelling, from bits or probabilities."""
        members: dict[str, list[int]] = {}
        for index, variable in enumerate(self.variables):
            members.setdefault(variable.column, []).append(index)
        columns = {}
        for name, indices in members.items():
            own, first = values[:, indices].numpy(), self.variables[indices[0]]
            if first.one_hot:
                words, chosen = [self.variables[index].on for index in indices], own.argmax(axis=1)
            else:
                words, chosen = [first.off, first.on], (own[:, 0] > 0.5).astype(int)
            columns[name] = np.array(words, object)[chosen]
        return columns

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        variables = [Variable(**saved) for saved in record["variables"]]
        return cls(variables, record["columns"], record["named"])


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
) -> list[Variable]:
    if name in rules.thresholds:
        threshold = rules.thresholds[name]
        return [Variable(name, f"<={threshold:g}", f">{threshold:g}", threshold=threshold)]
    spelt = _ordered(values)
    if name in rules.one_hot:
        if len(spelt) > MOST_CATEGORIES:
            raise InputError(
                f"Column '{name}' has {len(spelt)} values; one-hot takes {MOST_CATEGORIES}."
            )
        return [Variable(name, "", category, one_hot=True) for category in spelt]
    if len(spelt) > 2:
        raise InputError(
            f"Column '{name}' is not binary: it holds {_listed(spelt)}. Set data.ignore=[{name}], "
            f"+data.thresholds.{name}=NUMBER, data.one_hot=[{name}] or data.label={name}."
        )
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
