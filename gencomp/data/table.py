"""A table in memory, in one form whether it came from a file or a frame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from gencomp.common.settings import InputError
from gencomp.data.cells import Cells, loosely
from gencomp.data.messages import quoted


class Dialect(NamedTuple):
    """How a file was written, so that an answer can be written alike."""

    separator: str = ""
    decimal: str | None = None  # the user's word for it, if any
    encoding: str = "utf-8"
    sheet: str = ""  # the one that was chosen among several
    types: pa.Schema | None = None  # of a Parquet file


@dataclass
class Table:
    names: list[str]  # without a header, the columns' numbers from 0
    named: bool
    cells: Cells
    grid: np.ndarray  # (columns, rows): indices into `cells`
    source: str = "The table"
    lines: np.ndarray | None = None  # each row's line in its file
    typed: pd.DataFrame | None = None  # the frame that it was made from, if it was
    dialect: Dialect = Dialect()  # noqa: RUF009
    notes: list[str] = field(default_factory=list)  # on what was passed over
    labelled: bool = False  # whether even the numbers of its columns are labels, as a frame's are
    alphabet: str | None = None  # of an alignment, whose first column has the names
    parts: Sequence["Table"] = ()  # of a table that stacks others

    def __post_init__(self) -> None:
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"Two columns are named {quoted(repeated[0])}; rename one.")

    @classmethod
    def of_frame(cls, frame: Any, labelled: bool = True, **facts: Any) -> Self:
        """From pandas, polars, Arrow or any other frame that narwhals knows."""
        if not isinstance(frame, pd.DataFrame):
            eager = nw.from_native(frame).lazy().collect()
            frame = eager.to_arrow().to_pandas(integer_object_nulls=True)
        cells, columns = Cells.gather([_factorised(column) for _, column in frame.items()])
        grid = np.stack(columns) if columns else np.zeros((0, len(frame)), np.uint8)
        names = [str(name).strip() for name in frame.columns]
        named = list(frame.columns) != list(range(len(names)))
        return cls(names, named, cells, grid, typed=frame, labelled=labelled, **facts)

    def __len__(self) -> int:
        return int(self.grid.shape[1])

    @cached_property
    def tallies(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each column's distinct cells, and how often they occur."""
        if len(self.cells) > 8 * len(self):
            return [np.unique(column, return_counts=True) for column in self.grid]
        counts = (np.bincount(column) for column in self.grid)
        return [(held := np.flatnonzero(own), own[held]) for own in counts]

    @cached_property
    def dtypes(self) -> list[str]:
        """Of each column's values, as pandas names them. A text file has only text."""
        if self.parts:
            return self.parts[0].dtypes
        if self.typed is None:
            return ["str"] * len(self.names)
        return [
            _dtype(self.typed.iloc[:, place]) if dtype.kind == "O" else _numpy_name(dtype)
            for place, dtype in enumerate(self.typed.dtypes)
        ]

    def frame(self) -> pd.DataFrame:
        """The table as it came."""
        if self.typed is not None:
            return self.typed
        columns = {}
        for name, column, (held, _) in zip(self.names, self.grid, self.tallies, strict=True):
            written = self.cells.written.take(held).to_numpy(zero_copy_only=False)
            columns[name] = written[held.searchsorted(column)]
        return pd.DataFrame(columns, dtype=object)

    def where(self, column: int, cell: int) -> str:
        """The first place in a column that holds this cell."""
        row = int((self.grid[column] == cell).argmax())
        for part in self.parts or [self]:
            if row < len(part):
                break
            row -= len(part)
        place = f"row {row + 1}" if part.lines is None else f"line {part.lines[row]}"
        return f"{place} of {part.source}" if len(self.parts) > 1 else place

    def locate(self, wanted: Sequence[str], columns: Sequence[str], named: bool) -> dict[str, int]:
        """Where another table's `wanted` columns are in this one, as far as it has them.

        Labels decide. Where one side has none, positions do, among all of that table's `columns`
        or among the wanted ones.
        """
        places = {name: place for place, name in enumerate(self.names)}
        has_labels = self.named or self.labelled
        if not (named and self.named) and not (has_labels and places.keys() >= set(wanted)):
            if len(places) not in (len(columns), len(wanted)):
                raise InputError(
                    f"{self.source} has {len(places)} columns and the training table "
                    f"{len(columns)}, and without names on both sides they cannot be matched."
                )
            order = columns if len(places) == len(columns) else wanted
            places = {name: place for place, name in enumerate(order)}
        absent = [name for name in wanted if name not in places]
        if absent:
            others = list(set(self.names) - set(columns))
            places |= {name: places[own] for name, own in match_names(absent, others).items()}
        return {name: places[name] for name in wanted if name in places}

    def stacked(self, others: Sequence["Table"]) -> tuple["Table", dict[str, str]]:
        """With the others' rows below, and for each column that one of them lacks, which."""
        tables, lacking = [self, *others], dict[str, str]()
        if not others:
            return self, lacking
        grids = [self.grid]
        for table in others:
            places = table.locate(self.names, self.names, self.named)
            lacking |= {name: table.source for name in self.names if name not in places}
            with_blank = np.vstack([table.grid, np.zeros_like(table.grid[:1])])
            grids.append(with_blank[[places.get(name, -1) for name in self.names]])
        pieces = [(grid, table.cells.written) for grid, table in zip(grids, tables, strict=True)]
        cells, grids = Cells.gather(pieces)
        notes = [note for table in tables for note in table.notes]
        whole = Table(self.names, self.named, cells, np.hstack(grids), self.source, notes=notes)
        whole.parts, whole.dialect, whole.alphabet = tables, self.dialect, self.alphabet
        return whole, lacking


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name among `names`: itself, or the only one that differs just in case."""
    exact, alike = set(names), dict[str, list[str]]()
    for name in names if not exact.issuperset(wanted) else ():
        alike.setdefault(loosely(name), []).append(name)
    found = {name: [name] if name in exact else alike.get(loosely(name), []) for name in wanted}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}


def _factorised(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the column's distinct cells as text. The first is the empty one."""
    values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    try:
        places, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):  # lists and the like
        places, distinct = pd.factorize(column.map(str, na_action="ignore").to_numpy())
    distinct = np.asarray(distinct)
    if distinct.dtype.kind in "iuf" and len(distinct) > 16:
        texts = pa.array(distinct).cast(pa.large_string())
        texts = pa.concat_arrays([pa.array([""], pa.large_string()), texts])
    else:
        texts = pa.array(["", *map(as_text, distinct)], pa.large_string())
    return (places + 1).astype(np.min_scalar_type(len(texts))), texts


def as_text(cell: Any) -> str:
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    return "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)


def _numpy_name(dtype: Any) -> str:
    """The same for a type's nullable, sparse and Arrow forms."""
    plain = getattr(dtype, "numpy_dtype", None) or getattr(dtype, "subtype", dtype)
    return str(plain) if plain.kind in "biufM" else "str"


def _dtype(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.categories.to_series()
    values = column.dropna().infer_objects()
    return "str" if values.dtype.kind == "O" else _numpy_name(values.dtype)
