"""Table files as DataFrames. Without a header, the columns are numbered from 0."""

import glob
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from gencomp.data.spelling import MEANINGS, canonical, number
from gencomp.settings import InputError

CELLS_AT_ONCE = 2**24


def read_table(path: str | Path, header: bool | None = None) -> pd.DataFrame:
    """Read delimited text (also gzipped), Parquet, npy or npz. `header=None` finds out."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            frame = pd.read_parquet(path)
        elif suffix in (".npy", ".npz"):
            frame = _read_array(path)
        else:
            frame = _with_header(_without_margins(_read_cells(path)), header)
    except (duckdb.Error, ValueError, EOFError, OSError, zipfile.BadZipFile) as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        raise InputError(f"Cannot read {path}: {' '.join(lines[:3])[:400]}") from None
    if frame.empty:
        raise InputError(f"{path} holds no rows.")
    return frame


def _read_array(path: Path) -> pd.DataFrame:
    stored = np.load(path, allow_pickle=False)
    if isinstance(stored, np.lib.npyio.NpzFile):
        with stored:
            if len(stored.files) != 1 and "x" not in stored.files:
                raise InputError(f"it holds the arrays {stored.files}; keep one, or name it x.")
            stored = stored["x" if "x" in stored.files else stored.files[0]]
    if stored.ndim < 2:
        raise InputError(f"expected (rows, variables), got shape {stored.shape}.")
    return pd.DataFrame(stored.reshape(len(stored), -1), copy=False)


def _read_cells(path: Path) -> pd.DataFrame:
    """Every line's cells as categories of text. A cell past the end of its line is NaN."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        table = database.sql(
            "FROM read_csv($path, header = false, skip = 0, comment = '', all_varchar = true, "
            "null_padding = true, nullstr = $never, sample_size = 2048, strict_mode = true, "
            "hive_partitioning = false, parallel = false)",
            params={"path": glob.escape(str(path.resolve())), "never": "\x1f"},
        )
        if len(table.columns) == 1:  # DuckDB does not take runs of blanks for a separator
            table = table.select(rf"string_split_regex(trim({table.columns[0]}), '\s+') AS cells")
            (width,) = table.aggregate("coalesce(max(len(cells)), 1)").fetchall()[0]
            table = table.select(
                ", ".join(f"cells[{index + 1}] AS c{index}" for index in range(width))
            )
        batches = table.to_arrow_reader(max(1, CELLS_AT_ONCE // len(table.columns)))
        parts = [batch.to_pandas(strings_to_categorical=True) for batch in batches]
    if not parts:
        return pd.DataFrame()
    columns = (union_categoricals([part[name] for part in parts]) for name in parts[0])
    return pd.DataFrame(dict(enumerate(columns)))


def _without_margins(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, blank last columns and the titles above the table; refuse ragged rows."""
    filled, lengths, width = np.zeros(len(cells), int), np.zeros(len(cells), int), 0
    for index, (_, column) in enumerate(cells.items()):
        codes = column.cat.codes.to_numpy()
        written = np.array([*(bool(text.strip()) for text in column.cat.categories), False])[codes]
        filled += written
        lengths += codes >= 0
        width = index + 1 if written.any() else width
    rows = np.flatnonzero(filled)
    while width > 1 and len(rows) > 1 and filled[rows[0]] == 1 and _is_title(cells, rows[0], width):
        rows = rows[1:]
    lengths = lengths[rows].clip(max=width)
    if len(rows) and (odd := np.flatnonzero(lengths != lengths[0])).size:
        raise InputError(
            f"row {odd[0] + 1} has {lengths[odd[0]]} cells, and row 1 has {lengths[0]}."
        )
    return cells.iloc[rows, :width]


def _is_title(cells: pd.DataFrame, row: int, width: int) -> bool:
    """A lone cell of text, unless it is a row's identifier with all its values missing."""
    text = cells.iloc[row, 0]
    if not _is_name(text, cells.iloc[row + 1 :, 0]):
        return False
    later = cells.iloc[row + 1 : row + 20, 1:width].dropna()
    return bool(cells.iloc[row, 1:width].isna().all()) or any(
        _is_name(cell, cells.iloc[row + 20 :, 1]) and number(cell) is None
        for cell in later.iloc[:, 0]
    )


def _is_name(cell: str, below: pd.Series) -> bool:
    value = canonical(cell)
    return value is not None and value not in MEANINGS and value not in _values(below)


def _values(column: pd.Series) -> set[str | None]:
    return set(map(canonical, column.dropna().unique())) - {None}


def _with_header(cells: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    if cells.empty:
        return cells
    first, rest = [str(cell).strip() for cell in cells.iloc[0]], cells.iloc[1:]
    if header is None:
        header = _looks_like_header(first, rest)
    if header:
        cells = rest.set_axis(
            [name or f"column{index}" for index, name in enumerate(first)], axis=1
        )
    return cells.reset_index(drop=True)


def _looks_like_header(first: list[str], rest: pd.DataFrame) -> bool:
    """Names are no values of their columns. Types cannot tell, as y/n cells are text too."""
    votes = []
    for cell, (_, column) in zip(first, rest.items(), strict=True):
        value, values = canonical(cell), _values(column)
        if value is None:
            continue
        numeric = all(number(str(other)) is not None for other in values)
        if len(values) <= 2 or values <= MEANINGS.keys():
            completes_pair = len(values) < 2 and (
                value in MEANINGS or (numeric and number(value) is not None)
            )
            votes.append(value not in values and not completes_pair)
        elif numeric:
            votes.append(number(value) is None)
    return sum(votes) > len(votes) / 2 or (any(votes) and len(set(first)) == len(first))
