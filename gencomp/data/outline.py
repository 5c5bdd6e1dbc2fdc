"""Where the table is among a file's lines: titles, the header, row names and stray rows."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gencomp.common.settings import InputError
from gencomp.data.cells import Cells, loosely, number, truth
from gencomp.data.delimited import Lines
from gencomp.data.messages import listed, quoted
from gencomp.data.options import FileOptions
from gencomp.data.table import Table

MOST_TITLES = 50
SAMPLED_ROWS, SAMPLED_COLUMNS = 4000, 200
EDGE = 3  # rows at each end, where units, totals and footnotes stand
ROW_NAMES = "row names"
TOTAL = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class Expected(NamedTuple):
    """What the training table tells about another one, which may be too short to tell it itself."""

    names: Sequence[str]  # none if it had no header
    widths: Collection[int]
    holds: Callable[[str], bool]  # whether it has such a value
    alphabet: str | None = None


def outline(lines: Lines, options: FileOptions, expected: Expected | None, **facts: Any) -> Table:
    cells, notes = lines.cells, []
    rows, lengths, numbers, n_blank = _rectangle(lines, options.skip_lines, expected)
    if n_blank:
        notes.append(f"{n_blank:,} row(s) of empty cells were skipped; write ? for a gap.")
    width = rows.shape[1]
    start, named = _start(cells, rows, lengths, options.header, expected)
    if start:
        title = quoted(next(filter(None, cells.texts(rows[0]))))
        notes.append(f"{start} line(s) above the table were skipped, from {title} on.")
    header, first = cells.texts(rows[start]), start + named
    body = rows[first:]
    if named and lengths[start] == width - 1 and len(np.unique(body[:, 0])) == len(body):
        header, lengths[start] = ["", *header[:-1]], width  # R gives its row names no name
    if (ragged := start + np.flatnonzero(lengths[start:] != width)).size:
        raise InputError(
            f"line {numbers[ragged[0]]} has {lengths[ragged[0]]} cell(s), and the table has "
            f"{width} columns. Mend it, or set {_skipping(ragged[0], numbers, options)}."
        )
    stray = _stray_rows(cells, body, rows[start] if named else None)
    for row in (first + row for row in stray):
        if not {numbers[row], row - len(rows)} & set(options.keep_lines):
            raise InputError(
                f"line {numbers[row]} ({listed([*filter(None, cells.texts(rows[row]))], 3)}) looks "
                f"like totals, units or another header. Set {_skipping(row, numbers, options)}, "
                f"or data.keep_lines=[{numbers[row]}] if it is a row."
            )
    grid, names = body.T.copy(), [str(place) for place in range(width)]
    if named:  # an empty column without a name is a margin
        kept = [at for at, name in enumerate(header) if name or not cells.blank[grid[at]].all()]
        names = [header[at] or (ROW_NAMES if at == kept[0] else f"column{at}") for at in kept]
        grid = grid[kept]
    elif not (expected and width in expected.widths):
        while len(grid) > 1 and cells.blank[grid[0]].all():
            grid, names = grid[1:], names[:-1]
    notes = [f"{facts['source']}: {note}" for note in notes]
    return Table(names, named, cells, grid, lines=numbers[first:], notes=notes, **facts)


def _skipping(row: int, numbers: np.ndarray, options: FileOptions) -> str:
    line = -1 if row == len(numbers) - 1 and not options.skip_lines else numbers[row]
    return f"data.skip_lines=[{','.join(map(str, [*options.skip_lines, line]))}]"


def _rectangle(
    lines: Lines, skipped: Sequence[int], expected: Expected | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The rows that hold anything, at the usual width; their own lengths, and their lines."""
    written, ends = ~lines.cells.blank[lines.flat], lines.lengths.cumsum()
    starts = ends - lines.lengths
    filled = np.logical_or.reduceat(np.append(written, False), starts) & (lines.lengths > 0)
    kept = np.flatnonzero(filled)
    counted_back = np.arange(-len(kept), 0)
    kept = kept[~(np.isin(lines.numbers[kept], skipped) | np.isin(counted_back, skipped))]
    if not len(kept):
        raise InputError("it holds no rows.")
    is_one_column = lines.lengths[kept].max() == 1  # where an empty line may have been a gap
    n_blank = int((~filled & (lines.lengths > 1))[kept[0] :].sum())
    n_blank += int((~filled[kept[0] : kept[-1]]).sum()) * is_one_column
    starts, lengths = starts[kept], lines.lengths[kept]
    shares = np.bincount(lengths, np.minimum(lengths, 2))  # lone cells are often titles
    width = len(shares) - 1 - int(shares[::-1].argmax())
    padded = np.append(lines.flat, np.zeros(width, lines.flat.dtype))
    rows = np.lib.stride_tricks.sliding_window_view(padded, width)[starts]
    for row in np.flatnonzero(lengths < width):
        rows[row, lengths[row] :] = 0
    for row in np.flatnonzero(lengths > width):
        if not written[starts[row] + width : starts[row] + lengths[row]].any():
            lengths[row] = width
    known = expected.widths if expected else ()
    while width > 1 and width not in known and lines.cells.blank[rows[:, width - 1]].all():
        lengths[lengths == width] -= 1
        width -= 1
    return rows[:, :width], lengths, lines.numbers[kept], n_blank


def _start(
    cells: Cells,
    rows: np.ndarray,
    lengths: np.ndarray,
    header: bool | None,
    expected: Expected | None,
) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    width, top = rows.shape[1], rows[:MOST_TITLES]
    filled = (~cells.blank[top]).sum(axis=1)
    whole = (lengths[: len(top)] >= width - 1) & (lengths[: len(top)] <= width)
    # A title, or a key with its value, fills less of its line than a header does.
    whole &= np.cumsum([not text.startswith("# ") for text in cells.texts(top[:, 0])]) > 0
    full = np.flatnonzero(whole & (filled >= min(width, max(3, width // 2 + 1))))
    if (
        len(full)
        and full[0]
        and header is not False
        and _is_header(cells, rows[full[0] :], expected)
    ):
        return int(full[0]), True
    start = 0
    while start < min(len(top), len(rows) - 1) and filled[start] == 1 < width:
        if _votes(cells, rows[start], rows[start + 1 :])[0] <= 0 and lengths[start] > 1:
            break
        if lengths[start] == 1 and number(cells.texts(rows[start, :1])[0]) is not None:
            break
        start += 1
    named = _is_header(cells, rows[start:], expected) if header is None else header
    if named is None:
        raise InputError(
            f"its first row ({listed(cells.texts(rows[start]), 3)}) may be names or values. Set "
            "data.header=true or false."
        )
    return start, named


def _is_header(cells: Cells, rows: np.ndarray, expected: Expected | None) -> bool | None:
    """Names are no values of their columns. Types cannot tell, as y/n cells are text too."""
    texts = cells.texts(rows[0])
    if expected and expected.names:
        shared = set(map(loosely, texts)) & set(map(loosely, expected.names))
        if 2 * len(shared) > min(len(texts), len(expected.names)) and not (
            all(map(expected.holds, texts)) and len(shared) < len(expected.names)
        ):
            return True
    copies = (rows == rows[0]).all(axis=1)  # as where files were joined
    votes = _votes(cells, rows[0], rows[~copies] if copies.mean() < 0.1 else rows[1:])
    foreign, native = int((votes > 0).sum()), int((votes < 0).sum())
    if texts[:2] == ["", "0"] and len(np.unique(rows[:, 0])) == len(rows) > 3:
        return True  # pandas' index, and its numbers for the columns
    numbers = cells.numbers()[rows[0]]
    numbers = numbers[~np.isnan(numbers)]
    are_years = len(numbers) > 1 and 1800 < numbers[0] < 2200
    if (len(numbers) > 2 or are_years) and (np.diff(numbers) == 1).all():  # numbered items
        if foreign or are_years or len(numbers) > 5:
            return True
        if numbers[0] in (0, 1) and not expected:
            return None
    if expected:
        written = [text for text in texts if text]
        return 2 * sum(map(expected.holds, written)) < len(written)
    if len(rows) == 1:
        return 2 * sum(truth(text) is None and number(text) is None for text in texts) > len(texts)
    if foreign > native or native > 3 * foreign:
        return foreign > native
    return False if len(set(texts)) < len(texts) else None


def _votes(cells: Cells, row: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the first cells: 1 if it is foreign to its column, -1 if at home, or 0."""
    others = others[:: max(1, len(others) // SAMPLED_ROWS), :SAMPLED_COLUMNS]
    numbers = cells.numbers()
    if cells.has_commas:
        numbers = np.where(np.isnan(numbers), cells.numbers(","), numbers)

    def vote(cell: int, column: np.ndarray) -> int:
        held, counts = np.unique(column[~cells.missing[column]], return_counts=True)
        if cells.missing[cell] or not len(held):
            return 0
        own, amounts = numbers[cell], numbers[held]
        if cell in held or own in amounts:
            return -1
        numeric = counts[~np.isnan(amounts)].sum() > 0.8 * counts.sum()
        if numeric and np.isnan(own):
            return 1
        if len(held) <= 8 and all(truth(text) is not None for text in cells.texts(held)):
            return -1 if truth(cells.texts([cell])[0]) is not None else 1
        if 5 * (counts == 1).sum() <= counts.sum() and len(held) <= 20 and not numeric:
            return 1  # Good and Turing: few cells of this column are new
        if numeric:
            low, high = np.nanmin(amounts), np.nanmax(amounts)
            return 1 if counts.sum() > 4 and abs(2 * own - low - high) > 3 * (high - low) else -1
        return 0

    return np.array([*map(vote, row, others.T)])


def _stray_rows(cells: Cells, rows: np.ndarray, header: np.ndarray | None) -> list[int]:
    stray = set()
    if header is not None and _votes(cells, header, rows[(rows != header).any(axis=1)]).max() > 0:
        stray |= set(np.flatnonzero((rows == header).all(axis=1)).tolist())
    inner = rows[EDGE:-EDGE]
    for row in [*range(EDGE), *range(len(rows) - EDGE, len(rows))] if len(inner) > 4 else ():
        votes = _votes(cells, rows[row], inner)
        texts = cells.texts(rows[row, : len(votes)])
        new = [text for text, vote in zip(texts, votes, strict=True) if text and vote >= 0]
        is_footnote = sum(map(bool, texts)) == 1 and len(texts) > 2 and " " in "".join(new)
        if (votes > 0).sum() > max(1, 2 * (votes < 0).sum()) or (
            row >= EDGE and (is_footnote or any(map(TOTAL.fullmatch, new)))
        ):
            stray.add(row)
    return sorted(stray)
