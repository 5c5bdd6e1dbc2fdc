"""Table files as DataFrames. Without a header, the columns are numbered from 0."""

import glob
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet
from pandas.api.types import union_categoricals

from gencomp.data.spelling import MEANINGS, canonical, number
from gencomp.memory import require_memory
from gencomp.settings import InputError

CELLS_AT_ONCE = 2**24


def read_table(path: str | Path, header: bool | None = None) -> pd.DataFrame:
    """Read delimited text (also gzipped), Parquet, npy or npz. `header=None` finds out."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    suffix = path.suffix.lower()
    try:
        require_memory(_bytes_needed(path, suffix), "it")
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


def _bytes_needed(path: Path, suffix: str) -> int:
    """The table and its codes. A gzipped one is checked again as it is read."""
    if suffix == ".parquet":
        facts = pyarrow.parquet.read_metadata(path)
        return int(4 * facts.num_rows * facts.num_columns)
    if suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return 2 * sum(member.file_size for member in archive.infolist())
    return 2 * path.stat().st_size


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
        database.execute("SET enable_progress_bar = false")
        name = glob.escape(str(path.resolve()))
        sniffed = database.execute(
            "SELECT Delimiter, len(Columns) FROM sniff_csv($1, header = false, comment = '', "
            "all_varchar = true, sample_size = 2048, strict_mode = false)",
            [name],
        )
        separator, width = sniffed.fetchall()[0]
        spare = width > 1  # a column that shows up a row with one cell too many
        types = {f"c{index}": "VARCHAR" for index in range(width + spare)}
        table = database.sql(
            "FROM read_csv($1, auto_detect = false, header = false, delim = $2, columns = $3, "
            "null_padding = true, nullstr = $4, hive_partitioning = false, parallel = false, "
            "strict_mode = false)",
            params=[name, separator, types, "\x1f"],  # only padding gives NULL
        )
        if width == 1:  # DuckDB finds no separator in runs of blanks, or in ragged rows
            cells = r"string_split_regex(trim(c0), ' *[,;|\t] *| +')"
            table = table.select(f"{cells} AS cells")
            (width,) = table.aggregate("coalesce(max(len(cells)), 1)").fetchall()[0]
            table = table.select(
                ", ".join(f"cells[{index + 1}] AS c{index}" for index in range(width))
            )
        batches = table.to_arrow_reader(max(1, CELLS_AT_ONCE // len(table.columns)))
        parts = []
        for batch in batches:
            parts.append(batch.to_pandas(strings_to_categorical=True))
            require_memory(2 * len(parts) * CELLS_AT_ONCE, "it")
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
    wide = np.flatnonzero(filled[rows] > 1)
    # Lone cells above the table are titles, unless they are values in rows of missing ones.
    if wide.size and (start := wide[0]):
        names = (_looks_like_header(cells.iloc[rows[top:], :width]) for top in (start, start - 1))
        if (lengths[rows[:start]] == 1).all() or any(names):
            rows = rows[start:]
    lengths = lengths[rows].clip(max=width)
    if len(rows) and (odd := np.flatnonzero(lengths != lengths[0])).size:
        raise InputError(
            f"row {odd[0] + 1} has {lengths[odd[0]]} cells, and row 1 has {lengths[0]}."
        )
    return cells.iloc[rows, :width]


def _with_header(cells: pd.DataFrame, header: bool | None) -> pd.DataFrame:
    if cells.empty:
        return cells
    if _looks_like_header(cells) if header is None else header:
        names = [str(cell).strip() or f"column{index}" for index, cell in enumerate(cells.iloc[0])]
        cells = cells.iloc[1:].set_axis(names, axis=1)
    return cells.reset_index(drop=True)


def _looks_like_header(cells: pd.DataFrame) -> bool:
    """Names are no values of their columns. Types cannot tell, as y/n cells are text too."""
    first, votes = [canonical(cell) for cell in cells.iloc[0]], []
    for value, (_, column) in zip(first, cells.iloc[1:].items(), strict=True):
        if value is None:
            continue
        below = {text for text in map(canonical, column.dropna().unique()) if text is not None}
        numeric = all(number(text) is not None for text in below)
        if len(below) <= 2 or below <= MEANINGS.keys():
            same_sort = value in MEANINGS or (numeric and number(value) is not None)
            votes.append(value not in below and not (len(below) < 2 and same_sort))
        elif numeric:
            votes.append(number(value) is None)
    return sum(votes) > len(votes) / 2 or (any(votes) and len(set(first)) == len(first))
