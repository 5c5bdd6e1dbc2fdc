"""Tables on their way out."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gencomp.data.spelling import number
from gencomp.files import atomic
from gencomp.settings import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".data": ","}


def check_writable(path: Path) -> None:
    if _kind(path) not in (*SEPARATORS, ".parquet", ".npy"):
        raise InputError(f"output={path}: use .csv or .tsv (.gz too), .parquet or .npy.")


def write_table(frame: pd.DataFrame, path: Path, header: bool) -> None:
    kind = _kind(path)
    with atomic(path) as partial:
        if kind == ".parquet":
            frame.rename(columns=str).to_parquet(partial, index=False)
        elif kind == ".npy":
            try:
                np.save(partial, frame.to_numpy(float))
            except ValueError:
                raise InputError(f"output={path}: this table holds text; use .csv.") from None
        else:
            columns = {_as_text(name): _column_as_text(column) for name, column in frame.items()}
            pd.DataFrame(columns).to_csv(partial, sep=SEPARATORS[kind], index=False, header=header)


def _kind(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix == ".gz" and inner in SEPARATORS else path.suffix.lower()


def _column_as_text(column: pd.Series) -> pd.Series:
    return (
        column if pd.api.types.is_numeric_dtype(column) else column.astype("category").map(_as_text)
    )


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    formula = (
        isinstance(cell, str) and len(cell) > 1 and cell[0] in "=+-@\t\r" and number(cell) is None
    )
    return f"'{cell}" if formula else cell
