"""The user's own names and cells inside our messages."""

import re
import shlex
from collections.abc import Sequence


def quoted(text: str) -> str:
    """On one line, and with no control character for a terminal to act on."""
    return repr(text if len(text) <= 40 else f"{text[:39]}…")


def listed(texts: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def joined(words: Sequence[str]) -> str:
    """As "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def setting(key: str, *items: str) -> str:
    """`data.KEY=[ITEM,...]`, quoted so that it can be pasted into a shell."""
    words = (
        repr(item) if re.search(r"""^$|[\[\],'"\\\x00-\x1f]""", item) else item for item in items
    )
    text = f"data.{key}=[{','.join(words)}]"
    return text if re.fullmatch(r"[\w.=\[\],+-]+", text) else shlex.quote(text)
