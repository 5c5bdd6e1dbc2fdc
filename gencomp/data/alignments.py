"""Aligned sequences, in FASTA or A2M, as a table with a column for each site."""

import re
import string
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gencomp.common.settings import InputError
from gencomp.data.cells import Cells
from gencomp.data.messages import quoted
from gencomp.data.outline import Expected
from gencomp.data.table import Table

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "dna": "-ACGT", "rna": "-ACGU"}
_UNKNOWN = {"protein": "BJOUXZ?", "dna": "BDHKMNRSVWXY?", "rna": "BDHKMNRSVWXY?"}
SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".mfa", ".a2m", ".a3m")
OTHER_SUFFIXES = (".sto", ".stk", ".stockholm", ".aln", ".clustal", ".phy", ".nex")
NAME = "sequence"

_ANNOTATION = re.compile(r"(ss|sa|aa)_(dssp|pred|conf)\b")  # HH-suite's records of structure
_WITHOUT_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")


def format_of(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() == ".gz" else path).suffix.lower()


def unknown_letters(alphabet: str) -> tuple[str, ...]:
    """Those that stand for any of several residues. They count as missing values."""
    return tuple(_UNKNOWN[alphabet])


def read_alignment(
    text: str, path: Path, alphabet: str | None, expected: Expected | None = None
) -> Table:
    names, written, lines = _records(text)
    alphabet = alphabet or (expected.alphabet if expected else None)
    n_sites = max(expected.widths) - 1 if expected else None
    sequences = _at_sites(written, format_of(path) in (".a2m", ".a3m"), n_sites)
    n_dropped = sum(map(len, written)) - sum(map(len, sequences))
    notes = [f"{n_dropped:,} small letters and dots are insertions, and left out."] * bool(
        n_dropped
    )
    lengths = np.array([*map(len, sequences)])
    usual = int(np.bincount(lengths).argmax())
    if (odd := np.flatnonzero((lengths != usual) | (lengths == 0))).size:
        raise InputError(
            f"{quoted(names[odd[0]])} (line {lines[odd[0]]}) has {lengths[odd[0]]} sites, and most "
            f"have {usual}. Align the sequences first."
        )
    joined = "".join(sequences)
    seeming = _alphabet_of(joined)
    if (alphabet := alphabet or seeming) == "protein" != seeming:
        notes.append(f"The letters look like {seeming.upper()}, and are read as protein.")
    joined = joined.translate(str.maketrans(*{"dna": "UT", "rna": "TU"}.get(alphabet, ("", ""))))
    letters = ALPHABETS[alphabet] + _UNKNOWN[alphabet]
    if stray := re.search(f"[^{re.escape(letters)}]", joined):
        row, site = divmod(stray.start(), usual)
        raise InputError(
            f"{quoted(names[row])} (line {lines[row]}) holds {quoted(stray[0])} at site "
            f"{site + 1}, which is no {alphabet} letter. Mend it"
            + (", or set data.alphabet." if stray[0].isalpha() else ".")
        )
    codes = np.frombuffer(joined.encode(), np.uint8).reshape(-1, usual).T
    ascii_letters = pa.array([*map(chr, range(128))], pa.large_string())
    cells, (sites, labels) = Cells.gather(
        [(codes, ascii_letters), (np.arange(len(names)), pa.array(names, pa.large_string()))]
    )
    columns = [NAME, *(str(site + 1) for site in range(usual))]
    grid = np.vstack([labels, sites])
    notes = [f"{path.name}: {note}" for note in notes]
    return Table(
        columns, True, cells, grid, path.name, np.array(lines), notes=notes, alphabet=alphabet
    )


def _records(text: str) -> tuple[list[str], list[str], list[int]]:
    names, parts, lines = list[str](), list[list[str]](), list[int]()
    text = text.replace("\0", "")  # MMseqs2 ends each entry with one
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), start=1):
        if line.startswith(">"):
            names.append(line[1:].strip())
            parts.append([])
            lines.append(number)
        elif line and line[0] not in ";#":  # comments
            if not parts:
                raise InputError(f"line {number} comes before the first >name, so it is not FASTA.")
            parts[-1] += line.split()
    kept = [place for place, name in enumerate(names) if not _ANNOTATION.match(name)]
    if not kept:
        raise InputError("it holds no sequences.")
    sequences = ["".join(parts[place]).removesuffix("*") for place in kept]
    return [names[place] for place in kept], sequences, [lines[place] for place in kept]


def _at_sites(sequences: list[str], is_a2m: bool, n_sites: int | None) -> list[str]:
    """In A2M, small letters and dots are insertions. Elsewhere they may be residues and gaps."""
    matched = [sequence.translate(_WITHOUT_INSERTIONS) for sequence in sequences]
    has_residues = 2 * sum(bool(sequence.strip("-")) for sequence in matched) > len(matched)
    are_even = len(set(map(len, matched))) == 1
    fit = n_sites == len(matched[0]) if n_sites else len(matched) > 1
    if has_residues and (is_a2m or (are_even and fit)):
        return matched
    first, others = sequences[0], "".join(sequences[1:])
    if "." not in first and 2 * others.count(".") > len(others):
        raise InputError("its dots seem to repeat the first sequence. Export it with every letter.")
    return [sequence.upper().replace(".", "-") for sequence in sequences]


def _alphabet_of(letters: str) -> str:
    counts = {letter: letters.count(letter) for letter in "ACGTUN-?"}
    n_residues = len(letters) - counts.pop("-") - counts.pop("?")
    if sum(counts.values()) < 0.9 * n_residues:
        return "protein"
    return "rna" if counts["U"] > counts["T"] else "dna"


def as_fasta(frame: pd.DataFrame, sites: list[str]) -> str:
    """A sequence is named by the frame's other columns, or by its number. An ignored site is X."""
    names = frame.drop(columns=sites, errors="ignore").astype(str).to_numpy().tolist()
    letters = frame.reindex(columns=sites, fill_value="X").astype(str).to_numpy().tolist()
    records, seen = [], Counter[str]()
    for row, (name, sequence) in enumerate(zip(names, letters, strict=True)):
        key, *description = " ".join(name).split() or [f"sample{row + 1}"]
        seen[title := " ".join([key, *description])] += 1
        if seen[title] > 1:  # a further completion of one sequence
            title = " ".join([f"{key}_{seen[title]}", *description])
        records.append(f">{title}\n{''.join(sequence)}\n")
    return "".join(records)
