"""Variables and their values in the user's own words."""

from gencomp.evaluation.surprise import Cell
from gencomp.rows.schema import Schema

LONGEST = 80


def shortened(text: str) -> str:
    """On one line. Long names often differ only at their ends, so the middle goes."""
    text = " ".join(text.split())
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}…{text[1 - LONGEST // 2 :]}"


def name_of(schema: Schema, variable: int) -> str:
    prefix = "site " if schema.alphabet else "" if schema.named else "column "
    return prefix + shortened(schema.variables[variable].name)


def spelt(schema: Schema, variable: int, value: float, digits: int) -> str:
    """A code as its value, and a real value to so many digits."""
    values = schema.variables[variable].values
    return values[int(value)] if values else f"{float(f'{value:.{digits}g}'):.15g}"


def value_of(schema: Schema, variable: int, value: float, digits: int = 8) -> str:
    text = shortened(spelt(schema, variable, value, digits))
    return "gap" if schema.alphabet and text == "-" else text or "(empty)"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1 - 1e-9:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share <= 0.999 else f"{share:.0%}"


def describe_cell(schema: Schema, cell: Cell) -> str:
    """As "colour = red (2.0% likely; expected blue)"."""
    held = f"{name_of(schema, cell.variable)} = {value_of(schema, cell.variable, cell.value)}"
    if cell.probability is None:
        return f"{held} (expected about {value_of(schema, cell.variable, cell.expected, 3)})"
    expected = value_of(schema, cell.variable, cell.expected)
    remark = f"; expected {expected}" * (schema.sizes[cell.variable] > 2)
    return f"{held} ({percent(cell.probability)} likely{remark})"
