"""Delimited text as rows of cells, by RFC 4180."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from gencomp.common.memory import require_memory
from gencomp.common.settings import InputError
from gencomp.data.cells import Cells

SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "blank": " ", "none": "\x1f"}
CELLS_AT_ONCE = 2**17
SAMPLED_ROWS = 100


class Block(NamedTuple):
    cells: pa.Array  # row after row
    lengths: ArrayLike
    numbers: ArrayLike


class Lines(NamedTuple):
    """A file's rows, each as long as it was written."""

    cells: Cells
    flat: np.ndarray  # indices into `cells`, row after row
    lengths: np.ndarray
    numbers: np.ndarray  # the line that each row starts on

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> Self:
        pieces, lengths, numbers = [], [], []
        for block in blocks:
            packed = block.cells.dictionary_encode()
            dtype = np.min_scalar_type(len(packed.dictionary))
            pieces.append((packed.indices.to_numpy().astype(dtype), packed.dictionary))
            lengths.append(np.asarray(block.lengths))
            numbers.append(np.asarray(block.numbers))
        if not pieces:
            raise InputError("it holds no rows.")
        require_memory(6 * sum(places.nbytes + texts.nbytes for places, texts in pieces), "it")
        cells, parts = Cells.gather(pieces)
        return cls(cells, *map(np.concatenate, (parts, lengths, numbers)))


def in_blocks(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Block]:
    cells, lengths, numbers = list[str](), list[int](), list[int]()
    for number, row in rows:
        cells += row
        lengths.append(len(row))
        numbers.append(number)
        if len(cells) > CELLS_AT_ONCE:
            yield Block(pa.array(cells, pa.large_string()), lengths, numbers)
            cells, lengths, numbers = [], [], []
    if lengths:
        yield Block(pa.array(cells, pa.large_string()), lengths, numbers)


def split(text: str, separator: str, quotes: bool | None) -> Iterator[Block]:
    if separator == " " or '"' in text:
        yield from in_blocks(_quoted_rows(text, separator, quotes))
        return
    lines, first = _lines(text), 1
    while texts := lines.readlines(8 * CELLS_AT_ONCE):  # Arrow is three times as fast
        rows = pc.split_pattern(
            pc.utf8_rtrim(pa.array(texts, pa.large_string()), "\r\n"), separator
        )
        yield Block(rows.flatten(), rows.value_lengths(), np.arange(first, first + len(texts)))
        first += len(texts)


def find_separator(text: str, quotes: bool | None) -> str:
    """The one that splits most of the first lines alike; of equals, the first of `SEPARATORS`."""
    head = text[: 2**22]

    def agreement(name: str) -> float:
        widths = []
        with suppress(csv.Error):
            rows = islice(_reader(head, SEPARATORS[name], quotes, strict=False), SAMPLED_ROWS)
            widths += [len(row) for row in rows if "".join(row).strip()]
        if len(head) < len(text) and 1 < len(widths) < SAMPLED_ROWS:
            widths.pop()  # it was cut
        if not (tally := Counter(width for width in widths if width > 1)):
            return 0.0
        # Blanks also part the words of a cell, so they have to be a clear case.
        share, n_titles = max(tally.values()) / len(widths), 2 * (max(tally) > 2 or '" "' in head)
        return (
            0.4 * (share >= 0.5 and tally.total() >= len(widths) - n_titles)
            if name == "blank"
            else share
        )

    shares = {name: agreement(name) for name in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    return SEPARATORS[best if shares[best] > 0.25 else "none"]


def _quoted_rows(text: str, separator: str, quotes: bool | None) -> Iterator[tuple[int, list[str]]]:
    reader, line = _reader(text, separator, quotes, strict=True), 1
    advice = 'Close or double it, or set data.quotes=false to read " as any other character'
    try:
        for row in reader:
            if reader.line_num > line and quotes is None and _holds_rows(row, separator):
                raise InputError(
                    f"a quote on line {line} makes one cell of the rows up to line "
                    f"{reader.line_num}. {advice}; or true, if it is one cell."
                )
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"a quote on line {line} is not closed at the end of its cell, or the cell has over "
            f"{csv.field_size_limit():,} characters. {advice}."
        ) from None


def _reader(text: str, separator: str, quotes: bool | None, strict: bool) -> Any:
    quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    return csv.reader(
        _lines(text),
        delimiter=separator,
        quoting=quoting,
        skipinitialspace=True,
        strict=strict,
    )


def _lines(text: str) -> io.TextIOWrapper:
    """StringIO would hold four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether each line of a row that spans several would be a whole row by itself."""
    lines = separator.join(row).splitlines()
    return len(row) > 1 and all(line.count(separator) == len(row) - 1 for line in lines if line)
