"""Aligned sequences, in FASTA or A2M, as a table with a column for each site."""

import re
import string
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gencomp.common.settings import InputError
from gencomp.data.cells import Cells
from gencomp.data.messages import quoted
from gencomp.data.table import Table

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "dna": "-ACGT", "rna": "-ACGU"}
_UNKNOWN = {"protein": "BJOUXZ?", "dna": "BDHKMNRSVWXY?", "rna": "BDHKMNRSVWXY?"}
SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".mfa", ".a2m", ".a3m")
NAME = "sequence"

_WITHOUT_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")


def format_of(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() == ".gz" else path).suffix.lower()


def unknown_letters(alphabet: str) -> tuple[str, ...]:
    """Those that stand for any of several residues. They count as missing values."""
    return tuple(_UNKNOWN[alphabet])


def read_alignment(text: str, path: Path, alphabet: str | None) -> Table:
    names, sequences, lines = _records(text)
    sequences = _at_sites(sequences, is_a2m=format_of(path) in (".a2m", ".a3m"))
    lengths = np.array([*map(len, sequences)])
    usual = int(np.bincount(lengths).argmax())
    if (odd := np.flatnonzero((lengths != usual) | (lengths == 0))).size:
        raise InputError(
            f"{quoted(names[odd[0]])} (line {lines[odd[0]]}) has {lengths[odd[0]]} sites, and most "
            f"have {usual}. Align the sequences first."
        )
    joined = "".join(sequences)
    alphabet = alphabet or _alphabet_of(joined)
    joined = joined.translate(str.maketrans(*{"dna": "UT", "rna": "TU"}.get(alphabet, ("", ""))))
    letters = ALPHABETS[alphabet] + _UNKNOWN[alphabet]
    if stray := re.search(f"[^{re.escape(letters)}]", joined):
        row, site = divmod(stray.start(), usual)
        raise InputError(
            f"{quoted(names[row])} (line {lines[row]}) holds {quoted(stray[0])} at site "
            f"{site + 1}, which is no {alphabet} letter. Mend it, or set data.alphabet."
        )
    codes = np.frombuffer(joined.encode(), np.uint8).reshape(-1, usual).T
    ascii_letters = pa.array([*map(chr, range(128))], pa.large_string())
    cells, (sites, labels) = Cells.gather(
        [(codes, ascii_letters), (np.arange(len(names)), pa.array(names, pa.large_string()))]
    )
    columns = [NAME, *(str(site + 1) for site in range(usual))]
    grid = np.vstack([labels, sites])
    return Table(columns, True, cells, grid, path.name, np.array(lines), alphabet=alphabet)


def _records(text: str) -> tuple[list[str], list[str], list[int]]:
    names, parts, lines = list[str](), list[list[str]](), list[int]()
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), start=1):
        if line.startswith(">"):
            names.append(line[1:].strip())
            parts.append([])
            lines.append(number)
        elif line and line[0] not in ";#":  # comments
            if not parts:
                raise InputError(f"line {number} comes before the first >name, so it is not FASTA.")
            parts[-1] += line.split()
    if not names:
        raise InputError("it holds no sequences.")
    return names, ["".join(part).removesuffix("*") for part in parts], lines


def _at_sites(sequences: list[str], is_a2m: bool) -> list[str]:
    """In A2M, small letters and dots are insertions. Elsewhere they may be residues and gaps."""
    matched = [sequence.translate(_WITHOUT_INSERTIONS) for sequence in sequences]
    has_residues = any(sequence.strip("-") for sequence in matched)
    if is_a2m or (has_residues and len(set(map(len, matched))) == 1 < len(matched)):
        return matched
    return [sequence.upper().replace(".", "-") for sequence in sequences]


def _alphabet_of(letters: str) -> str:
    counts = {letter: letters.count(letter) for letter in "ACGTUN-?"}
    n_residues = len(letters) - counts.pop("-") - counts.pop("?")
    if sum(counts.values()) < 0.9 * n_residues:
        return "protein"
    return "rna" if counts["U"] > counts["T"] else "dna"


def as_fasta(frame: pd.DataFrame, sites: list[str]) -> str:
    """A sequence is named by the frame's other columns, or else by its number."""
    names = frame.drop(columns=sites).astype(str).to_numpy().tolist()
    sequences = map("".join, frame[sites].astype(str).to_numpy().tolist())
    titles = (
        " ".join(" ".join(name).split()) or f"sample{row + 1}" for row, name in enumerate(names)
    )
    return "".join(
        f">{title}\n{letters}\n" for title, letters in zip(titles, sequences, strict=True)
    )
