"""Tables on their way out."""

import gzip
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from gencomp.common.files import atomic
from gencomp.common.settings import InputError
from gencomp.data import alignments
from gencomp.data.cells import FORMULA_START, number
from gencomp.data.table import Dialect

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".data": ","}
LARGEST_SHEET = (2**20 - 1, 2**14)


def check_writable(path: Path) -> None:
    if _kind(path) not in (*SEPARATORS, ".xlsx", ".parquet", ".npy", *alignments.SUFFIXES):
        raise InputError(
            f"output={path}: use .csv, .tsv or .fasta (.gz too), .xlsx, .parquet or .npy."
        )


def is_alignment(path: Path) -> bool:
    return _kind(path) in alignments.SUFFIXES


def write_alignment(frame: pd.DataFrame, sites: list[str], path: Path) -> None:
    content = alignments.as_fasta(frame, sites).encode()
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(content) if path.suffix.lower() == ".gz" else content)


def write_table(
    frame: pd.DataFrame, path: Path, header: bool = True, dialect: Dialect | None = None
) -> None:
    """`dialect` is that of the file that the frame answers."""
    kind, dialect = _kind(path), dialect or Dialect()
    has_index = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    if kind in (".parquet", ".xlsx", ".npy") and dialect.types is None:
        frame = _each_column(frame, lambda column: _as_typed(column, dialect.decimal or "."))
    with atomic(path) as partial:
        if kind == ".parquet":
            stored = _with_types(
                pa.Table.from_pandas(frame, preserve_index=has_index), dialect.types
            )
            pyarrow.parquet.write_table(stored, partial, write_page_checksum=True)
            return
        if kind == ".npy":
            try:
                array = frame.to_numpy()
                np.save(partial, array if array.dtype.kind in "biuf" else array.astype(float))
            except (ValueError, TypeError):
                raise InputError(f"output={path}: this table holds text; use .csv.") from None
            return
        frame = frame.reset_index(allow_duplicates=True) if has_index else frame
        guarded = _each_column(frame, _guarded_column).set_axis([*map(_guarded, frame)], axis=1)
        if kind == ".xlsx":
            _write_sheet(guarded, partial, header)
            return
        separator = ";" if (kind, dialect.separator) == (".csv", ";") else SEPARATORS[kind]
        guarded.to_csv(
            partial, sep=separator, index=False, header=header, encoding=dialect.encoding,
            decimal=dialect.decimal or ".",
        )  # fmt: skip


def _kind(path: Path) -> str:
    inner, outer = Path(path.stem).suffix.lower(), path.suffix.lower()
    return inner if outer == ".gz" and inner in (*SEPARATORS, *alignments.SUFFIXES) else outer


def _with_types(table: pa.Table, types: pa.Schema | None) -> pa.Table:
    """pandas has no type for some of Parquet's, such as narrow integers with gaps."""
    for field in types or ():
        if (place := table.schema.get_field_index(field.name)) >= 0:
            found = table.schema.types[place]
            if found != field.type and pa.types.is_integer(found) == pa.types.is_integer(
                field.type
            ):
                table = table.set_column(place, field, table.column(place).cast(field.type))
    return table


def _write_sheet(frame: pd.DataFrame, path: Path, header: bool) -> None:
    if np.greater(frame.shape, LARGEST_SHEET).any():
        raise InputError(f"A sheet cannot hold {frame.shape[0]:,}×{frame.shape[1]:,}; use .csv.")

    def storable(cell: Any) -> Any:
        if isinstance(cell, str):
            return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", cell)
        return str(cell) if getattr(cell, "tzinfo", None) else cell  # a sheet has no time zones

    frame.map(storable).to_excel(path, index=False, header=header)


def _each_column(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    changed = pd.concat([change(column) for _, column in frame.items()], axis=1)
    return changed.set_axis(frame.columns, axis=1)


def _as_typed(column: pd.Series, decimal: str) -> pd.Series:
    """Cells that were read as text get their type back, if all have one and none would change."""
    if column.dtype != object or not all(isinstance(cell, str) for cell in column):
        return column
    cells = column.where(column != "")
    texts = cells.dropna().unique()

    def all_match(pattern: str) -> bool:
        return len(texts) > 0 and all(re.fullmatch(pattern, text) for text in texts)

    whole = r"-?(0|[1-9]\d{0,14})"
    if all_match(whole):
        return pd.to_numeric(cells).astype("Int64" if cells.hasnans else "int64")
    if all_match(rf"{whole}([{decimal}]\d+)?(e[+-]\d+)?"):
        numbers = pd.to_numeric(cells.str.replace(",", "."))
        return numbers if numbers.nunique() == len(texts) else column
    if all_match("True|False"):
        return cells.map({"True": True, "False": False}).astype("boolean")
    if all_match(r"(19|20)\d\d-\d\d-\d\d \d\d:\d\d:\d\d"):
        dates = pd.to_datetime(cells, errors="coerce")
        return dates if dates.count() == cells.count() else column
    return column


def _guarded_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    return pd.Series([*map(_guarded, column)], column.index, dtype=object)


def _guarded(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and len(cell) > 1 and cell[0] in FORMULA_START
    return f"'{cell}" if is_formula and number(cell) is None else cell
