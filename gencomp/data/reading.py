"""Table files of every format, as a `Table`."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from bs4.dammit import UnicodeDammit

from gencomp.common.memory import require_memory
from gencomp.common.settings import InputError, user_path
from gencomp.data import alignments
from gencomp.data.delimited import SEPARATORS, Lines, find_separator, in_blocks, split
from gencomp.data.messages import listed, quoted
from gencomp.data.options import FileOptions
from gencomp.data.outline import Expected, outline
from gencomp.data.table import Dialect, Table, as_text

OTHER_FORMATS = (".xls", ".ods", ".zip", ".xz", ".bz2", ".json", ".sav", ".dta", ".rds", ".feather")
DAMAGE = (
    ValueError, EOFError, OSError, KeyError, zipfile.BadZipFile, zlib.error, ParseError,
    pa.ArrowException,
)  # fmt: skip


def read_table(
    path: str | Path, options: FileOptions | None = None, expected: Expected | None = None
) -> Table:
    path, options = user_path(path), options or FileOptions()
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    suffix, dialect = path.suffix.lower(), Dialect(decimal=options.decimal)
    try:
        if suffix in OTHER_FORMATS:
            raise InputError("save it as CSV, xlsx, Parquet or npy.")
        if alignments.format_of(path) in alignments.OTHER_SUFFIXES:
            raise InputError("save the alignment as FASTA or A2M, in a file named so.")
        if suffix == ".parquet":
            frame, types = _read_parquet(path)
            table = Table.of_frame(frame, source=path.name, dialect=dialect._replace(types=types))
        elif alignments.format_of(path) in alignments.SUFFIXES:
            table = alignments.read_alignment(_decoded(path)[0], path, options.alphabet, expected)
        elif suffix in (".npy", ".npz"):
            table = Table.of_frame(_read_array(path), source=path.name, labelled=False)
        else:
            read = _read_sheet if suffix in (".xlsx", ".xlsm") else _read_text
            lines, dialect = read(path, options, dialect)
            table = outline(lines, options, expected, source=path.name, dialect=dialect)
            table.notes += [f"{path.name}: the sheet {quoted(dialect.sheet)} was read."] * bool(
                dialect.sheet
            )
    except DAMAGE as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())[:600]}") from None
    if not table.grid.size:
        raise InputError(f"{path} holds no rows.")
    return table


def _decoded(path: Path) -> tuple[str, str]:
    """The text, and the encoding to answer it in."""
    require_memory(4 * path.stat().st_size, "it")
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while piece := file.read(2**24):
            content += piece
            require_memory(3 * len(content), "it")
    decoded = UnicodeDammit(bytes(content), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if text.count("\0", 0, 1000) > 0.1 * len(text[:1000]):
        raise InputError("it is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.")
    # Excel reads UTF-8 only behind a byte-order mark, which it wrote itself or never needed.
    is_plain = content[:3] == text[:3].encode()[:3] and decoded.original_encoding == "utf-8"
    return text, "utf-8" if is_plain else "utf-8-sig"


def _read_text(path: Path, options: FileOptions, dialect: Dialect) -> tuple[Lines, Dialect]:
    text, encoding = _decoded(path)
    if re.match(r">.*\r?\n[A-Za-z.-]{10,}\r?\n", text):
        raise InputError("it looks like FASTA; end its name with .fasta or .a2m.")
    separator = SEPARATORS.get(options.separator or "") or find_separator(text, options.quotes)
    dialect = dialect._replace(separator=separator, encoding=encoding)
    return Lines.of(split(text, separator, options.quotes)), dialect


def _read_sheet(path: Path, options: FileOptions, dialect: Dialect) -> tuple[Lines, Dialect]:
    import openpyxl  # slow to import

    _require_room_to_unzip(path)
    with zipfile.ZipFile(path) as archive:  # only the slower way of loading tells of merged cells
        has_merges = any(b"<mergeCell " in archive.read(name) for name in archive.namelist())
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=not has_merges, data_only=True)
        wanted = (sheet for sheet in book.worksheets if options.sheet in (None, sheet.title))
        sheets = {sheet.title: _sheet_rows(sheet, has_merges) for sheet in wanted}
    # A sheet of notes is far smaller than one that holds a table.
    sizes = {name: sum(sum(map(bool, row)) for row in rows) for name, rows in sheets.items()}
    tables = [name for name, size in sizes.items() if size >= max(sizes.values()) / 10]
    if len(tables) != 1:
        raise InputError(f"set data.sheet to one of {listed(tables or book.sheetnames)}.")
    rows, dialect = sheets[tables[0]], dialect._replace(sheet=tables[0] * (len(sheets) > 1))
    width = max(map(len, rows), default=0)  # a sheet leaves out the empty cells that end a row
    padded = (row + [""] * (width - len(row)) for row in rows)
    return Lines.of(in_blocks(enumerate(padded, 1))), dialect


def _sheet_rows(sheet: Any, has_merges: bool) -> list[list[str]]:
    """A cell that is merged down a column stands in each of its rows."""
    if not has_merges:
        sheet.reset_dimensions()  # some programs state them wrongly
    rows = [[*map(as_text, row)] for row in sheet.values]
    for area in sheet.merged_cells.ranges if has_merges else ():
        for row in rows[area.min_row : area.max_row] if area.min_col == area.max_col else ():
            row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
    return rows


def _read_parquet(path: Path) -> tuple[pd.DataFrame, pa.Schema]:
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
        require_memory(4 * file.metadata.num_rows * file.metadata.num_columns, "it")
        stored = file.read(use_pandas_metadata=True)
    return stored.to_pandas(integer_object_nulls=True), stored.schema


def _read_array(path: Path) -> pd.DataFrame:
    require_memory(2 * path.stat().st_size, "it")
    if zipfile.is_zipfile(path):
        _require_room_to_unzip(path)
    stored = np.load(path, allow_pickle=False)
    if isinstance(stored, np.lib.npyio.NpzFile):
        with stored:
            if len(stored.files) != 1 and "x" not in stored.files:
                raise InputError(f"it holds the arrays {stored.files}; keep one, or name it x.")
            stored = stored["x" if "x" in stored.files else stored.files[0]]
    if stored.ndim < 2:
        raise InputError(f"expected (rows, variables), got shape {stored.shape}.")
    return pd.DataFrame(stored.reshape(len(stored), -1))


def _require_room_to_unzip(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        require_memory(2 * sum(member.file_size for member in archive.infolist()), "it")
