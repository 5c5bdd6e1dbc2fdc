"""The variables that a table's column can stand for. `code` gives NaN for a missing cell."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from gencomp.data.spelling import MEANINGS, canonical, number
from gencomp.settings import InputError


@dataclass(frozen=True)
class Variable:
    """One binary variable: a column's two values, one of its categories, or a threshold on it."""

    column: str
    off: str
    on: str
    one_hot: bool = False
    threshold: float | None = None
    size: ClassVar[int] = 2

    @property
    def name(self) -> str:
        return f"{self.column}={self.on}" if self.one_hot else self.column

    def code(self, cell: Any) -> float:
        value, pair = canonical(cell), (canonical(self.off), canonical(self.on))
        if value is None:
            return math.nan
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


@dataclass(frozen=True)
class Categorical:
    column: str
    categories: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.categories)

    @cached_property
    def _places(self) -> dict[str | None, float]:
        return {canonical(word): at for at, word in enumerate(self.categories)} | {None: math.nan}

    def code(self, cell: Any) -> float:
        if (value := canonical(cell)) not in self._places:
            raise InputError(f"Column '{self.column}' holds '{cell}', which training never saw.")
        return self._places[value]


@dataclass(frozen=True)
class Real:
    column: str
    size: ClassVar[int] = 0

    def code(self, cell: Any) -> float:
        if (value := canonical(cell)) is None:
            return math.nan
        if (found := number(value)) is None or abs(found) > 3e38:
            raise InputError(f"Column '{self.column}' holds '{cell}'; expected a number.")
        return found


AnyVariable = Variable | Categorical | Real


def variable_from(record: dict[str, Any]) -> AnyVariable:
    kind = Variable if "on" in record else Categorical if "categories" in record else Real
    return kind(**record)
