"""What a table's cells mean, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = (
    "", "?", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "Null",
    "NULL", "\\N",
)  # fmt: skip
TRUTH_PAIRS = [("0", "1"), ("n", "y"), ("no", "yes"), ("f", "t"), ("false", "true")]
TRUTHS = {word: bit for pair in TRUTH_PAIRS for bit, word in enumerate(pair)}

FORMULA_START = "=+-@\t\r"
_PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)


class Cells:
    """The distinct cells of a table. Each property has an entry for every one of them."""

    def __init__(self, written: pa.Array) -> None:
        self.written = written
        self._numbers: dict[str, np.ndarray] = {}
        self._matches: dict[tuple[str, ...], np.ndarray] = {}

    @classmethod
    def gather(
        cls, pieces: Sequence[tuple[np.ndarray, pa.Array]]
    ) -> tuple["Cells", list[np.ndarray]]:
        """Pool pieces that each index their own texts. The empty cell gets the index 0."""
        texts = [pa.array([""], pa.large_string()), *(texts for _, texts in pieces)]
        pooled = pa.concat_arrays(texts).dictionary_encode()
        places = pooled.indices.to_numpy().astype(np.min_scalar_type(len(pooled.dictionary)))
        starts = np.cumsum([len(piece) for piece in texts])
        renumbered = [places[start:][own] for start, (own, _) in zip(starts, pieces, strict=False)]
        return cls(pooled.dictionary), renumbered

    def __len__(self) -> int:
        return len(self.written)

    @cached_property
    def _trimmed(self) -> pa.Array:
        texts = pc.utf8_trim(self.written, _PADDING)
        if pc.any(pc.starts_with(texts, "'")).as_py():  # as `writing` guards against formulas
            return pc.replace_substring_regex(texts, r"^'([=+\-@\t\r])", r"\1")
        return texts

    def texts(self, indices: Iterable[int]) -> list[str]:
        return [self._trimmed[int(index)].as_py() for index in indices]

    @cached_property
    def blank(self) -> np.ndarray:
        return self.matching(("",))

    @cached_property
    def missing(self) -> np.ndarray:
        return self.matching(MISSING_WORDS)

    def matching(self, words: tuple[str, ...]) -> np.ndarray:
        """Whether a cell is one of the words, or the same number as one."""
        if words not in self._matches:
            found = pc.is_in(self._trimmed, pa.array(words, pa.large_string()))
            self._matches[words] = found.to_numpy(zero_copy_only=False)
            if amounts := [float(n) for n in map(number, words) if n is not None]:
                for decimal in ".," if self.has_commas else ".":
                    self._matches[words] |= np.isin(self.numbers(decimal), amounts)
        return self._matches[words]

    @cached_property
    def has_commas(self) -> bool:
        return bool(pc.any(pc.match_substring(self._trimmed, ",")).as_py())

    def numbers(self, decimal: str = ".") -> np.ndarray:
        """NaN for a cell that is none. The other one of point and comma may group thousands."""
        if decimal not in self._numbers:
            group = "," if decimal == "." else "."
            whole = rf"\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+"
            pattern = rf"^[+-]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d{{1,3}})?$"
            texts = pc.replace_substring(self._trimmed, "−", "-")
            texts = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
            if self.has_commas or decimal == ",":
                texts = pc.replace_substring(pc.replace_substring(texts, group, ""), decimal, ".")
            found = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
            self._numbers[decimal] = np.where(np.isfinite(found), found, np.nan)
        return self._numbers[decimal]


def number(text: str) -> Decimal | None:
    """Exact, so that large identifiers stay apart."""
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


@lru_cache(maxsize=2**16)
def value_of(text: str) -> str:
    """Equal for spellings that can only be one value: 1 and 1.0, yes and YES, é and e + ´."""
    if len(text) > 1 and text.lower() in TRUTHS:
        return text.lower()
    is_code = re.match(r"0\d|[+-]?\d+,\d{3}$", text)  # 01 may not be 1, and 1,000 is not
    if not is_code and (amount := number(text)) is not None and amount == int(amount):
        return str(int(amount))
    return " ".join(unicodedata.normalize("NFC", text).split())


def loosely(text: str) -> str:
    """Equal for spellings that may be one value: Male, male and 'male.'."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return value_of(folded.rstrip(".") or folded)


def truth(text: str) -> int | None:
    return TRUTHS.get(value_of(text).lower())


def is_yes_or_no(texts: Iterable[str]) -> bool:
    """Whether all are truth values. A letter needs its opposite: F, T and Y are amino acids."""
    words = {value_of(text).lower() for text in texts}
    if not words <= TRUTHS.keys() or {TRUTHS[word] for word in words} != {0, 1}:
        return False
    initials, letters = {word[0] for word in words}, words & set("nyft")
    pairs = [pair for pair in ({"n", "y"}, {"f", "t"}) if pair & letters]
    return len(pairs) < 2 and all(pair <= initials for pair in pairs)


def opposite(text: str) -> str | None:
    """The other truth value, in the same style."""
    word = value_of(text).lower()
    other = next((pair[1 - pair.index(word)] for pair in TRUTH_PAIRS if word in pair), None)
    return other and (
        other.upper() if text.isupper() else other.title() if text.istitle() else other
    )
