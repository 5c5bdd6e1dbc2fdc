"""Where given rows stand in the user's files."""

from typing import NamedTuple

import numpy as np
import torch

from gencomp.data.coding import Coding
from gencomp.data.splits import Splits
from gencomp.data.table import Table
from gencomp.data.table_data import TableData
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Origin(NamedTuple):
    place: str  # of the first such row, as "line 12"
    identifier: str | None  # its cell in the column that names the rows
    n_copies: int  # of rows with the same values, itself too


def origins(data: Splits, rows: Batch) -> tuple[list[Origin | None], str | None]:
    """Each row's origin in the files of `data.settings`, and the column that names the rows.

    Rows are found by their values, since splits, folds and counts have moved and repeated them.
    """
    tables, schema = TableData(**data.settings).tables(), data.schema
    column = _identifier(tables[0], schema)
    found: list[Origin | None] = [None] * len(rows)
    for table in tables:
        held = Coding(schema).encode(table)
        for at in range(len(rows)):
            if not len(same := _equal_rows(held, rows[at : at + 1])):
                continue
            first, identifier = same[0], None
            place = f"row {first + 1}" if table.lines is None else f"line {table.lines[first]}"
            place += f" of {table.source}" * (len(tables) > 1)
            if column in table.names:
                (identifier,) = table.cells.texts(table.grid[table.names.index(column), [first]])
            earlier = found[at] or Origin(place, identifier, 0)
            found[at] = earlier._replace(n_copies=earlier.n_copies + len(same))
    return found, column


def _equal_rows(rows: Batch, row: Batch) -> np.ndarray:
    same = np.flatnonzero((rows.values.numpy() == row.values.numpy()).all(axis=1))
    return same[(rows[torch.from_numpy(same)].missing == row.missing).all(dim=1).numpy()]


def _identifier(table: Table, schema: Schema) -> str | None:
    """The first column that is no variable, and in which nearly every row has its own cell."""
    used = {schema.weights, *(variable.column for variable in schema.variables)}
    for name, (held, _) in zip(table.names, table.tallies, strict=True):
        if name not in used and len(held) > 0.9 * len(table):
            return name
    return None
