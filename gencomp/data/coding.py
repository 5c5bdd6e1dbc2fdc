"""Between a table's cells and a batch's codes, under a schema."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gencomp.common.settings import InputError
from gencomp.data.cells import MISSING_WORDS, is_yes_or_no, loosely, number, truth, value_of
from gencomp.data.columns import Column
from gencomp.data.messages import listed, quoted, setting
from gencomp.data.options import EVERY_COLUMN
from gencomp.data.outline import Expected
from gencomp.data.table import Dialect, Table, as_text
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema, Variable

GAP = -1


class Coding:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.members: dict[str, list[int]] = {}  # each column's variables
        for place, variable in enumerate(schema.variables):
            self.members.setdefault(variable.column, []).append(place)

    @property
    def expected(self) -> Expected:
        schema, used = self.schema, list(self.members)
        known = {value_of(v) for values in {v.values for v in schema.variables} for v in values}
        known |= {*MISSING_WORDS, *(code for v in schema.variables for code in v.missing)}

        def holds(text: str) -> bool:
            return value_of(text) in known or truth(text) is not None or number(text) is not None

        return Expected(
            used if schema.named else (), {len(used), len(schema.columns)}, holds, schema.alphabet
        )

    @property
    def dialect(self) -> Dialect:
        """For new rows."""
        has_commas = any(variable.decimal == "," for variable in self.schema.variables)
        return Dialect(";", ",") if has_commas else Dialect()

    def locate(self, table: Table, may_lack: bool = False) -> dict[str, int]:
        if table.alphabet and len(table.names) != len(self.schema.columns):
            raise InputError(
                f"{table.source} has {len(table.names) - 1} sites, and the training data "
                f"{len(self.schema.columns) - 1}."
            )
        places = table.locate(list(self.members), self.schema.columns, self.schema.named)
        absent = [name for name in self.members if name not in places]
        if absent and not (may_lack and places):
            raise InputError(f"{table.source} lacks the columns {listed(absent)}.")
        return places

    def encode(
        self, table: Table, missing: Mapping[str, tuple[str, ...]] = {}, may_lack: bool = False
    ) -> Batch:
        """`missing` names gaps that the training table did not have. A lacking column is gaps."""
        schema, places = self.schema, self.locate(table, may_lack)
        values = np.zeros((len(schema), len(table)), schema.dtype)
        is_there = np.array([[variable.column in places] for variable in schema.variables])
        observed = None if is_there.all() else is_there.repeat(len(table), axis=1)
        # What each cell of the table stands for, in the column at hand.
        codes, seen = np.zeros(len(table.cells), schema.dtype), np.zeros(len(table.cells), bool)
        for at, variable in enumerate(schema.variables):
            if (place := places.get(variable.column)) is None:
                continue
            more = (*missing.get(EVERY_COLUMN, ()), *missing.get(variable.column, ()))
            held, found = table.tallies[place][0], self._read(variable, table, place, more)
            gaps = np.isnan(found)
            codes[held] = np.where(gaps, 0, found)
            values[at] = codes[table.grid[place]]
            if gaps.any():
                observed = np.ones(values.shape, bool) if observed is None else observed
                seen[held] = ~gaps
                observed[at] = seen[table.grid[place]]
        return Batch(_by_row(values), None if observed is None else _by_row(observed))

    def _read(
        self, variable: Variable, table: Table, place: int, missing: tuple[str, ...]
    ) -> np.ndarray:
        """The code or number of each of a column's distinct cells, and NaN for a gap."""
        held, missing = table.tallies[place][0], variable.missing + missing
        if variable.values and variable.threshold is None:
            values, texts = self._values(variable), table.cells.texts(held)
            codes = [_code(text, values, missing, variable.loose) for text in texts]
            if None in codes:
                odd = codes.index(None)
                raise _unseen(variable.column, texts[odd], table.where(place, held[odd]), values)
            found = np.where(np.equal(codes, GAP), np.nan, codes)  # type: ignore[arg-type]
            if variable.one_hot:
                return np.where(np.isnan(found), found, found == values.index(variable.values[1]))
            return found
        column = Column(table, place, missing + variable.values, variable)
        found = np.full(len(held), np.nan)
        numbers, _ = column.reals(None)
        limit = variable.threshold
        found[held.searchsorted(column.held)] = numbers if limit is None else numbers > limit
        for code, text in enumerate(variable.values):  # as we write a thresholded column
            found[table.cells.matching((text,))[held]] = code
        return found

    def _values(self, variable: Variable) -> tuple[str, ...]:
        """Of its whole column."""
        if not variable.one_hot:
            return variable.values
        return tuple(self.schema.variables[at].values[1] for at in self.members[variable.column])

    def spellings(self, variable: Variable, column: Column) -> dict[str, str]:
        """How a column spells each value that `decode` gives."""
        values, commonest_last = self._values(variable), np.argsort(column.counts, kind="stable")
        decoded = [*map(as_text, _typed_values(values, variable.dtype))]
        texts = [column.texts[place] for place in commonest_last]
        codes = (_code(text, values, variable.missing, variable.loose) for text in texts)
        pairs = zip(codes, texts, strict=True)
        return {decoded[code]: text for code, text in pairs if code is not None and code != GAP}

    def probabilities(self, marginals: Tensor) -> dict[str, np.ndarray]:
        """A column for each binary variable and each category, and a real variable's mean."""
        columns: dict[str, np.ndarray] = {}
        for variable, own in zip(
            self.schema.variables, np.asarray(marginals).swapaxes(0, 1), strict=True
        ):
            if variable.kind == "categorical":
                names = (f"{variable.column}={value}" for value in variable.values)
                columns |= dict(zip(names, own.T, strict=False))
            else:
                columns[variable.name] = own if own.ndim == 1 else own[:, 1]
        return columns

    def decode(self, answers: Tensor | Batch) -> pd.DataFrame:
        """Samples or marginals as the likeliest values, in the training table's words."""
        gaps = answers.missing.numpy() if isinstance(answers, Batch) else None
        array = np.asarray(answers.values if isinstance(answers, Batch) else answers)
        columns = {}
        for name, members in self.members.items():
            own, variable = array[:, members], self.schema.variables[members[0]]
            if own.ndim == 3:  # a probability for each category
                own = own.argmax(axis=2) if variable.kind == "categorical" else own[:, :, 1]
            absent = np.isnan(own[:, 0]) if gaps is None else gaps[:, members[0]]
            if variable.kind == "real":
                column = typed(np.where(absent, np.nan, own[:, 0]), variable.dtype)
            else:
                codes = own.argmax(axis=1) if variable.one_hot else np.nan_to_num(own[:, 0]).round()
                column = _typed_values(self._values(variable), variable.dtype).take(
                    np.where(absent, GAP, codes.astype(int)), allow_fill=True
                )
            columns[name] = column
        return pd.DataFrame(columns)


def _by_row(by_variable: np.ndarray) -> Tensor:
    return torch.from_numpy(by_variable).T.contiguous()


@lru_cache(maxsize=2**16)
def _code(text: str, values: tuple[str, ...], missing: tuple[str, ...], loose: bool) -> int | None:
    """A declared gap comes first, then a known value, then the usual words for a gap."""
    if value_of(text) in map(value_of, missing):
        return GAP
    exact, alike = _places(values, loose)
    if (place := exact.get(value_of(text))) is not None:
        return place
    if text in MISSING_WORDS:
        return GAP
    return alike.get(_likeness(text, values, loose))


@lru_cache(maxsize=2**12)
def _places(values: tuple[str, ...], loose: bool) -> tuple[dict[str, int], dict[object, int]]:
    keys = [_likeness(value, values, loose) for value in values]
    is_unambiguous = len(set(keys)) == len(keys)
    alike = {key: place for place, key in enumerate(keys)} if is_unambiguous else {}
    return {value_of(value): place for place, value in enumerate(values)}, alike


def _likeness(text: str, values: tuple[str, ...], loose: bool) -> object:
    """Another program may write a known value its own way: True for yes, 0.5 for 0.50."""
    if len(values) == 2 and is_yes_or_no(values) and truth(text) is not None:
        return bool(truth(text)), "truth"
    amount = number(text)
    return amount if amount is not None else loosely(text) if loose else value_of(text)


def _unseen(name: str, text: str, place: str, values: Sequence[str]) -> InputError:
    close = [value for value in values if loosely(value) == loosely(text)]
    advice = (
        f"Write {quoted(close[0])}, train with data.merge_spellings=true" if close else "Mend it"
    )
    return InputError(
        f"Column {quoted(name)} holds {quoted(text)} ({place}), and the model knows only "
        f"{listed(values)}. {advice}, or set {setting('missing', text)} to count it as a gap; "
        f"data.values.{name if name.isidentifier() else 'COLUMN'} declares values in training."
    )


@lru_cache(maxsize=2**12)
def _typed_values(words: tuple[str, ...], dtype: str) -> Any:
    if dtype == "str" and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", word) for word in words):
        dtype = "int64"  # which a text file cannot say
    return typed(np.array(words, object), dtype).array


def typed(values: np.ndarray, dtype: Any) -> pd.Series:
    """Our words or numbers in a column's type. They stay as they are if it cannot hold them."""
    column = pd.Series(values, dtype=values.dtype)
    try:
        if dtype == "bool" and values.dtype == object:
            bits = column.map(truth)
            return column if bits.isna().any() else bits.astype(bool)
        if pd.api.types.is_integer_dtype(dtype):
            limits = np.iinfo(dtype)
            return pd.to_numeric(column).round().clip(limits.min, limits.max).astype(dtype)
        return column if dtype in ("str", "bool") else column.astype(dtype)
    except (ValueError, TypeError):
        return column
