"""The command line as a shell passes it, put into Hydra's grammar.

That grammar takes no blank, bracket or accent in a plain word, and reads 01 and 250.10 as
numbers. Paths, columns and cells are the user's own text, so we quote them.
"""

import re
from typing import Any

from gencomp.common.settings import user_path
from gencomp.data.options import EVERY_COLUMN

PATHS = re.compile(r"data\.(\w*path|folder)|input|output|runs?|hydra\.(run|sweep)\.dir")
TEXTS = re.compile(
    r"data\.(label|weights|sheet|ignore|binary|categorical|real|one_hot)|evaluation\.masks"
)
MARKS = re.compile(r"data\.(separator|decimal)")
BY_COLUMN = re.compile(r"data\.(thresholds|values|missing)(?:\.(.+))?", re.DOTALL)
_WORD = re.compile(r"""\s*('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")\s*(?=[,\]]|$)|[^\[\],]+""")
_COLUMN_KEY = "column_"


def for_hydra(argument: str) -> str:
    found = re.fullmatch(r"(\+{0,2})([^=-][^=]*)=(.+)", argument, re.DOTALL)
    if not found or found[3] == "null":
        return argument
    # A column's name may hold an equals sign.
    plus, key, value = (
        re.fullmatch(r"(\+{0,2})(data\.\w+\..+?)=(\[.*)", argument) or found
    ).groups()
    if (by_column := BY_COLUMN.fullmatch(key)) and not value.startswith("{"):
        plus, column = "++", by_column[2] or EVERY_COLUMN
        key = f"data.{by_column[1]}.{_COLUMN_KEY}{column.encode().hex()}"
        return f"{plus}{key}={value if by_column[1] == 'thresholds' else _quoted_words(value)}"
    if plus == "+" and key.startswith("trainer."):  # whether or not the config has that flag
        return f"+{argument}"
    if value[0] in "'\"" or re.match(r"(choice|glob)\(", value):
        return argument
    if MARKS.fullmatch(key):
        value = _quoted(value)
    elif PATHS.fullmatch(key):
        # A comma parts the values of a sweep, unless it is in the name of a file.
        is_one = user_path(value).exists() or ", " in value or key == "output"
        value = ",".join(map(_quoted, [value] if is_one else value.split(",")))
    elif TEXTS.fullmatch(key):
        value = _quoted_words(value)
    return f"{plus}{key}={value}"


def restore_columns(data: dict[str, Any]) -> None:
    for key, given in data.items():
        if BY_COLUMN.fullmatch(f"data.{key}") and isinstance(given, dict):
            data[key] = {_column(str(name)): own for name, own in given.items()}


def _column(key: str) -> str:
    found = re.fullmatch(rf"{_COLUMN_KEY}((?:[0-9a-f]{{2}})+)", key)
    return bytes.fromhex(found[1]).decode() if found else key


def _quoted_words(value: str) -> str:
    return _WORD.sub(lambda word: word[1] or _quoted(word[0].strip()), value)


def _quoted(text: str) -> str:
    return "'" + re.sub(r"(\\*)('|$)", lambda at: 2 * at[1] + "\\'" * bool(at[2]), text) + "'"
