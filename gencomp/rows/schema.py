"""What each variable is called, and which values it takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

from gencomp.common.seeds import digest

MOST_CATEGORIES = 1000

Kind = Literal["binary", "categorical", "real"]


@dataclass(frozen=True)
class Variable:
    """A column of the user's table, and how its cells are read and written."""

    column: str
    values: tuple[str, ...] = ()  # in the user's spelling and in the order of their codes
    missing: tuple[str, ...] = ()  # cells that the user declared to be gaps
    dtype: str = "str"  # of the column, as pandas names it
    decimal: str = "."
    loose: bool = False  # whether 'Male' and 'male.' are spellings of 'male'
    threshold: float | None = None  # set, the variable is whether the cell exceeds it
    one_hot: bool = False  # in format 1 only: the variable is whether the cell is `values[1]`

    @property
    def name(self) -> str:
        return f"{self.column}={self.values[1]}" if self.one_hot else self.column

    @property
    def kind(self) -> Kind:
        return "binary" if len(self.values) == 2 else "categorical" if self.values else "real"


@dataclass(frozen=True)
class Schema:
    variables: tuple[Variable, ...]
    columns: tuple[str, ...]  # of the training table, with those that were left out
    named: bool = False  # whether that had a header; without one, columns are numbered from 0
    image_shape: tuple[int, ...] | None = None
    classes: tuple[Any, ...] | None = None  # what the labels stand for
    alphabet: str | None = None  # protein, dna or rna, if the variables are an alignment's sites
    weights: str | None = None  # the column that weighed the training rows
    is_survey: bool = False  # whether their weights were other than counts

    @classmethod
    def of_sizes(cls, sizes: Sequence[int]) -> Self:
        """For an array, whose values are their own codes. A size of 0 makes a variable real."""
        values = {size: tuple(map(str, range(size))) for size in set(sizes)}
        variables = tuple(
            Variable(str(place), values[size], dtype="int64" if size else "float64")
            for place, size in enumerate(sizes)
        )
        return cls(variables, tuple(variable.column for variable in variables))

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Each variable's number of values, or 0 for a real one."""
        return tuple(len(variable.values) for variable in self.variables)

    @cached_property
    def width(self) -> int:
        """The parameters of one product: 1 for a binary variable, and else 1 for each value."""
        return sum(1 if size == 2 else size or 2 for size in self.sizes)

    @cached_property
    def space(self) -> str:
        """What a likelihood is over. Figures in different spaces are not comparable."""
        if all(self.sizes):
            return "binary" if set(self.sizes) <= {2} else "categorical"
        return "mixed" if any(self.sizes) else "grey" if self.image_shape else "real"

    @property
    def is_binary(self) -> bool:
        return self.space == "binary"

    @property
    def is_discrete(self) -> bool:
        return self.space in ("binary", "categorical")

    @cached_property
    def dtype(self) -> str:
        """Of a batch's values."""
        return "float64" if not self.is_discrete else "uint8" if max(self.sizes) <= 256 else "int16"

    @cached_property
    def renumbers(self) -> bool:
        """Whether some number in the training table is not its own code, as 2 is among 1 and 2."""
        return any(
            any(re.match(r"[+-]?\d", code) for code in variable.missing)
            or variable.threshold is not None
            or any(
                re.match(r"[+-]?\.?\d", value) and not re.fullmatch(rf"{code}(\.0*)?", value)
                for code, value in enumerate(variable.values)
            )
            for variable in self.variables
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether a bare array says it all: no column has a name, and values are their codes."""
        plain = Schema.of_sizes(self.sizes).variables
        return not self.named and all(
            (a.column, a.values, a.missing) == (b.column, b.values, ())
            for a, b in zip(self.variables, plain, strict=True)
        )

    @cached_property
    def digest(self) -> str:
        """Of what the codes mean."""
        return digest([(v.column, v.values) for v in self.variables], self.classes)

    def record(self) -> dict[str, Any]:
        variables = [vars(variable) for variable in self.variables]
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "variables": variables
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        variables = tuple(Variable(**variable) for variable in record["variables"])
        return replace(cls(**record), variables=variables)
