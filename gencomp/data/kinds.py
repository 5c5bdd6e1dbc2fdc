"""The schema of a table: each column's kind and values, as declared or as its cells show."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gencomp.common.settings import InputError
from gencomp.data.alignments import ALPHABETS, unknown_letters
from gencomp.data.cells import opposite, truth, value_of
from gencomp.data.columns import FEW, Column
from gencomp.data.messages import listed, quoted, setting
from gencomp.data.options import EVERY_COLUMN, ColumnOptions
from gencomp.data.outline import ROW_NAMES
from gencomp.data.table import Table, match_names
from gencomp.rows.schema import MOST_CATEGORIES, Schema, Variable

KIND_KEYS = (
    "ignore",
    "label",
    "weights",
    "binary",
    "categorical",
    "real",
    "one_hot",
    "thresholds",
    "values",
)
INDEX_NAME = re.compile(rf"{ROW_NAMES}|rownames?|index|No\.|Nr\.|#|Unnamed: 0(\.\d+)?|\.\.\.1")
IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[dD]")


class SchemaFinder:
    """After `find`, `left_out` says why each other column is no variable."""

    def __init__(self, table: Table, options: ColumnOptions) -> None:
        self.table, self.options = table, options
        self.left_out: dict[str, str] = {}
        self.notes: list[str] = []
        self.label: Variable | None = None
        self.declared: dict[str, str] = {}
        for key in KIND_KEYS:
            for name in self._by_column(key):
                earlier = self.declared.setdefault(name, key)
                if key in ("label", "weights") or (
                    key == "values" and earlier in ("binary", "categorical")
                ):
                    self.declared[name] = key
                elif earlier not in (key, "ignore") and (earlier, key) != ("label", "values"):
                    raise InputError(
                        f"Column {quoted(name)} is in both data.{earlier} and data.{key}."
                    )
        self.thresholds, self.values, self.missing = map(
            self._by_column, ("thresholds", "values", "missing")
        )

    def _by_column(self, key: str) -> dict[str, Any]:
        given = getattr(self.options, key) or ()
        if not isinstance(given, dict):
            given = dict.fromkeys([given] if isinstance(given, str) else given)
        wanted = [name.strip() for name in given if name != EVERY_COLUMN]
        names = match_names(wanted, self.table.names)
        if unknown := [name for name in wanted if name not in names]:
            raise InputError(
                f"data.{key}: there is no column {quoted(unknown[0])} among "
                f"{listed(self.table.names)}."
            )
        return {names[name.strip()]: own for name, own in given.items() if name != EVERY_COLUMN}

    def find(self) -> Schema:
        table, options = self.table, self.options
        found = [(column, self._variables(column)) for column in self.columns]
        plain = (v for _, own in found for v in own if v.threshold is None)
        pairs = Counter(variable.values for variable in plain if len(variable.values) == 2)
        usual = max(pairs, key=pairs.__getitem__, default=("0", "1"))
        is_grey = options.image_shape and any(not v.values for _, own in found for v in own)
        variables = []
        for column, own in found:
            if is_grey and own and column.name not in self.declared:
                own = [self._real(column)]  # a blank margin is as grey as the rest
            variables += [
                completed
                for variable in own
                if (completed := self._with_two_values(variable, usual)) is not None
            ]
        if not variables:
            reasons = "; ".join(f"{quoted(n)}: {why}" for n, why in [*self.left_out.items()][:3])
            raise InputError(f"No column is left to model ({reasons}).")
        classes = self.label.values if self.label else None
        return Schema(
            tuple(variables),
            tuple(table.names),
            table.named,
            options.image_shape,
            classes,
            table.alphabet,
        )

    @cached_property
    def columns(self) -> list[Column]:
        names = enumerate(self.table.names)
        return [Column(self.table, place, self._missing_codes(name)) for place, name in names]

    @cached_property
    def usual_decimal(self) -> str | None:
        if not self.table.cells.has_commas:
            return None
        numeric = (column for column in self.columns if not np.isnan(column.numbers).any())
        return "," if any(column.has_decimal_commas for column in numeric) else None

    def _missing_codes(self, name: str) -> tuple[str, ...]:
        return (*self.options.missing.get(EVERY_COLUMN, ()), *self.missing.get(name, ()))

    def _variables(self, column: Column) -> list[Variable]:
        name, options = column.name, self.options
        if alphabet := self.table.alphabet:
            if column.place and name not in self.declared:
                missing = (*unknown_letters(alphabet), *self._missing_codes(name))
                return [Variable(name, tuple(ALPHABETS[alphabet]), missing)]
            if not column.place:
                return []
        key = self.declared.get(name)
        if key == "label":
            self.label = self._discrete(column)
        if key in ("ignore", "label", "weights"):
            self.left_out[name] = f"data.{key}"
            return []
        if key is None and (reason := self._identifies_rows(column)):
            self.left_out[name] = reason
            return []
        if key is None:  # what is set for every column
            key = next(
                (k for k in ("thresholds", "values") if EVERY_COLUMN in getattr(options, k)), None
            )
        if key == "thresholds":
            limit = self.thresholds.get(name, options.thresholds.get(EVERY_COLUMN))
            values = (f"<={limit:g}", f">{limit:g}")
            return [replace(self._real(column), values=values, dtype="str", threshold=limit)]
        if key != "values":
            column.refuse_errors()
        kind = key or options.space
        if kind in ("auto", "mixed"):
            kind = self._kind_of(column)
        if kind == "real":
            return [self._real(column)]
        variable = self._discrete(column)
        self._check_count(column, variable.values, kind)
        if not variable.values:
            self.notes.append(f"Column {quoted(name)} has no values.")
            return [replace(variable, values=("",), dtype="str")]
        return [variable]

    def _identifies_rows(self, column: Column) -> str | None:
        n_rows, n_cells, space = len(self.table), len(column.held), self.options.space
        all_differ, is_varied = n_cells == n_rows > 2, n_cells > min(2, n_rows - 1)
        if is_varied and INDEX_NAME.fullmatch(column.name) and (all_differ or column.place == 0):
            return "it is an index"
        if space not in ("auto", "mixed") or not (all_differ or n_cells > FEW):
            return None
        if IDENTIFIER_NAME.fullmatch(column.name):
            return "its name marks it as an identifier"
        numbers = column.numbers
        if all_differ and n_rows >= 10 and np.isnan(numbers).sum() > n_rows / 2:
            column.refuse_words_among_numbers()
            return "every row has its own text"
        counts_up = all_differ and np.array_equal(np.sort(numbers) - numbers.min(), range(n_rows))
        is_first = space == "auto" and column.place == 0 and n_rows > FEW
        return (
            "it numbers the rows" if is_first and counts_up and 0 <= numbers.min() < 10**6 else None
        )

    def _kind_of(self, column: Column) -> str:
        numbers, name = column.numbers, column.name
        if np.isnan(numbers).any():
            column.refuse_words_among_numbers()
            if len(numbers) > max(50, column.counts.sum() / 2):
                raise InputError(
                    f"{column.holding(0)} and {len(numbers) - 1:,} other texts, most of them once. "
                    f"Set {setting('ignore', name)} or {setting('categorical', name)}."
                )
            column.refuse_marks()
            return "categorical"
        if not self.options.image_shape:
            column.refuse_missing_codes()
        n_numbers = len(set(numbers[: 100 * FEW].tolist()))
        if n_numbers > FEW:
            column.refuse_codes()
            return "real"
        values = set(map(value_of, column.texts))
        if len(values) <= 2 or (self.options.space == "auto" and column.are_small_and_whole):
            return "categorical"
        if len(values) > n_numbers:
            twins = np.flatnonzero((numbers[:, None] == numbers).sum(axis=1) > 1)
            first, second = twins[numbers[twins] == numbers[twins[0]]][:2]
            raise InputError(
                f"{column.holding(second)} beside {quoted(column.texts[first])}. Set "
                f"{setting('categorical', name)} if they differ, or {setting('real', name)}."
            )
        column.refuse_codes()
        return "real"

    def _real(self, column: Column) -> Variable:
        _, decimal = column.reals(self.usual_decimal)
        dtype = self.table.dtypes[column.place]
        missing = self._missing_codes(column.name)
        return Variable(column.name, (), missing, "float64" if dtype == "str" else dtype, decimal)

    def _discrete(self, column: Column) -> Variable:
        name, merge = column.name, self.options.merge_spellings
        values = self.values.get(name)
        if name not in self.declared:
            values = self.options.values.get(EVERY_COLUMN)
        if values and (len(set(map(value_of, values))) < max(2, len(values))):
            raise InputError(f"data.values of {quoted(name)} needs two or more different values.")
        values, dtype = values or column.values(merge), self.table.dtypes[column.place]
        rarest = sorted(column.counts.tolist())[:2]
        if len(values) == len(column.counts) > 2 and rarest[0] == 1 and rarest[1] >= 10:
            self.notes.append(f"{column.holding(int(column.counts.argmin()))} only once.")
        held = self.table.tallies[column.place][0]
        if len(values) == 1 and self.table.cells.blank[held].any():
            either = setting(f"values.{name}", "", values[0])
            self.notes.append(
                f"Empty cells of {quoted(name)} are gaps. If they mean no, set {either}."
            )
        is_in_capitals = all(len(value) == 2 and value.isupper() for value in values)
        if is_in_capitals and "NA" not in values and self.table.cells.matching(("NA",))[held].any():
            self.notes.append(
                f"'NA' in {quoted(name)} is a gap. If it is a value, list it in data.values."
            )
        return Variable(name, values, self._missing_codes(name), dtype, loose=bool(merge))

    def _check_count(self, column: Column, values: tuple[str, ...], kind: str) -> None:
        name = column.name
        if kind == "binary" and len(values) > 2:
            raise InputError(
                f"Column {quoted(name)} is not binary: it holds {listed(values)}. Set "
                f"{setting('ignore', name)}, {setting('categorical', name)} or data.space=auto."
            )
        if len(values) > MOST_CATEGORIES:
            raise InputError(
                f"Column {quoted(name)} has {len(values):,} values, and at most "
                f"{MOST_CATEGORIES:,} can be categories. Set {setting('ignore', name)}."
            )

    def _with_two_values(self, variable: Variable, usual: tuple[str, ...]) -> Variable | None:
        """A constant column is spelt as the others are, so that a 1 among 1/2 columns is 'no'."""
        name, values = variable.column, variable.values
        if len(values) != 1:
            return variable
        if value_of(values[0]) in ("", *map(value_of, usual)):
            return replace(variable, values=usual)
        if other := opposite(values[0]):
            return replace(variable, values=tuple(sorted((*values, other), key=truth)))  # type: ignore[arg-type]
        self.left_out[name] = f"it holds only {quoted(values[0])}"
        return None
