"""Whatever Python hands to a fitted model, as a batch under the model's schema."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import torch

from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded, as_array, as_rows, read_codes
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

if TYPE_CHECKING:
    from gencomp.data.coding import Coding
    from gencomp.data.table import Table


def is_frame(value: Any) -> bool:
    if isinstance(value, torch.Tensor | np.ndarray):
        return False
    if nw.dependencies.is_pandas_dataframe(value):  # narwhals would balk at its labels
        return True
    return isinstance(nw.from_native(value, pass_through=True), nw.DataFrame | nw.LazyFrame)


def coding_of(schema: Schema) -> "Coding":
    from gencomp.data.coding import Coding  # arrays and images need not wait for pandas

    return Coding(schema)


def as_table(x: Any) -> "Table":
    import pandas as pd

    from gencomp.data.table import Table

    if isinstance(x, Coded):
        return Table.of_frame(coding_of(x.schema).decode(read_codes(as_array(x), x.schema)))
    if is_frame(x):
        return Table.of_frame(x)
    return Table.of_frame(pd.DataFrame(as_rows(as_array(x))), labelled=False)


def as_batch(x: Any, schema: Schema) -> Batch:
    if isinstance(x, Batch):
        if x.shape[1] != len(schema):
            raise InputError(f"The rows have {x.shape[1]} variables; the model has {len(schema)}.")
        return x
    if isinstance(x, Coded) and (schema.is_plain or x.schema.variables == schema.variables):
        return read_codes(as_array(x), schema)
    if isinstance(x, Coded) or is_frame(x):
        return coding_of(schema).encode(as_table(x))
    if schema.alphabet and np.ndim(x) == 1 and all(isinstance(text, str) for text in x):
        from gencomp.data.alignments import read_alignment

        coding, text = coding_of(schema), "".join(f">{n}\n{line}\n" for n, line in enumerate(x, 1))
        return coding.encode(read_alignment(text, Path("the list"), None, coding.expected))
    rows = as_rows(as_array(x))
    if rows.dtype.kind in "OU":
        return coding_of(schema).encode(as_table(rows))
    if schema.is_plain or (rows.shape[1] == len(schema) and not schema.renumbers):
        return read_codes(rows, schema)
    return _as_codes_or_values(rows, schema)


def _as_codes_or_values(rows: np.ndarray, schema: Schema) -> Batch:
    """The training table had numbers of its own, such as 1 and 2, so an array may hold either."""
    as_codes = None
    with suppress(InputError):
        as_codes = read_codes(rows, schema)
    try:
        as_values = coding_of(schema).encode(as_table(rows))
    except InputError:
        if as_codes is None:
            raise
        return as_codes
    if as_codes is not None:
        differ = (as_codes.values != as_values.values) | (as_codes.missing != as_values.missing)
        if differ.any():
            row, place = differ.nonzero()[0].tolist()
            raise InputError(
                f"In an array, the {rows[row, place]:g} in column "
                f"{schema.variables[place].column!r} may be a value of the training table or a "
                "code counted from 0. Pass a DataFrame; model.coding.decode makes one from codes."
            )
    return as_values
