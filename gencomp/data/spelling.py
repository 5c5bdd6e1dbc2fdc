"""What a table's cells mean, however they are spelt."""

import math
import unicodedata
from typing import Any

MISSING_WORDS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"}
PAIRS = [("0", "1"), ("n", "y"), ("no", "yes"), ("f", "t"), ("false", "true")]
MEANINGS = {word: bit for pair in PAIRS for bit, word in enumerate(pair)}


def number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def canonical(cell: Any) -> str | None:
    """One form for every spelling of a value, and None for a missing one."""
    text = unicodedata.normalize("NFKC", str(cell)).strip().casefold()
    if cell is None or text in MISSING_WORDS:
        return None
    whole, comma, decimals = text.partition(",")
    if comma and decimals in ("0", "00") and number(whole) is not None:
        text = whole
    value = number(text)
    return text if value is None else repr(value + 0.0).removesuffix(".0")


def opposite(spelt: str) -> str:
    """The other value of a column that showed only this one, in the same style."""
    word = canonical(spelt)
    other = next((pair[1 - pair.index(word)] for pair in PAIRS if word in pair), f"not {spelt}")
    return other.upper() if spelt.isupper() else other.capitalize() if spelt.istitle() else other
