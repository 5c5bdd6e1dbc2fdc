"""How the data was read: shown before any work, and kept in the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gencomp.data.messages import listed, quoted
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_NAMES = 100  # of a kind, in a result


@dataclass(frozen=True)
class Summary:
    name: str
    rows: dict[str, int]
    variables: dict[str, list[str]]  # by kind
    named: bool | None  # None for images, which have no columns to name
    left_out: Mapping[str, str]
    missing_share: float
    test_in_training: float | None  # the share of test rows that also occur in training
    notes: Sequence[str]

    def record(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "header": self.named,
            "kinds": {kind: len(names) for kind, names in self.variables.items()},
            "variables": {kind: names[:MOST_NAMES] for kind, names in self.variables.items()},
            "left_out": [[name, why] for name, why in self.left_out.items()],
            "missing_share": self.missing_share,
            "test_in_training": self.test_in_training,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        counts = ", ".join(
            f"{count:,} {part}".strip() for part, count in self.rows.items() if count
        )
        lines = [("rows", counts + ("; no header" if self.named is False else ""))]
        for kind, names in self.variables.items():
            lines.append(
                (kind, f"{len(names):,}" + f": {listed(names, 12)}" * bool(self.named is not None))
            )
        reasons: dict[str, list[str]] = {}
        for name, why in self.left_out.items():
            reasons.setdefault(why, []).append(name)
        lines += [("left out", f"{listed(names)} ({why})") for why, names in reasons.items()][:8]
        lines.append(("missing", f"{_percent(self.missing_share)} of the values"))
        if self.test_in_training is not None:
            share = _percent(self.test_in_training)
            lines.append(("overlap", f"{share} of the test rows also occur in training"))
        lines += [("note", note) for note in self.notes[:5]]
        if len(self.notes) > 5:
            lines.append(("note", f"and {len(self.notes) - 5:,} more"))
        return "\n".join(
            [f"Read {quoted(self.name)}", *(f"  {key:<12} {text}" for key, text in lines)]
        )


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def describe(
    name: str,
    parts: dict[str, Batch],
    schema: Schema,
    left_out: Mapping[str, str],
    notes: Sequence[str],
    named: bool | None,
    test_in_training: float | None = None,
) -> Summary:
    variables: dict[str, list[str]] = {"binary": [], "categorical": [], "real": []}
    for variable in schema.variables:
        variables[variable.kind].append(variable.name)
    gaps = sum(int(part.missing.count_nonzero()) for part in parts.values() if part.has_gaps)
    rows = {part: len(batch) for part, batch in parts.items()}
    return Summary(
        name, rows, {kind: names for kind, names in variables.items() if names}, named, left_out,
        gaps / max(1, sum(rows.values()) * len(schema)), test_in_training, notes,
    )  # fmt: skip


def summarise(
    name: str,
    train: Batch,
    validation: Batch,
    test: Batch,
    schema: Schema,
    left_out: Mapping[str, str],
    notes: Sequence[str],
) -> Summary:
    overlap = None
    if len(test):
        with_gaps = train.has_gaps or test.has_gaps
        known, asked = (_as_bytes(rows, with_gaps) for rows in (train, test))
        overlap = float(pc.mean(pc.is_in(asked, known)).as_py())
        # Good and Turing: a fresh row repeats an old one about as often as the old ones do.
        counts = pc.value_counts(known).field("counts").to_numpy()
        usual = 1 - float((counts == 1).sum()) / len(train)
        if overlap > usual + 0.05 + 5 * (usual * (1 - usual) / len(test)) ** 0.5 + 1 / len(test):
            warning = (
                f"Warning: new rows would overlap by about {usual:.0%}. Were test rows copied?"
            )
            notes = [warning, *notes]
    parts = {"training": train, "validation": validation, "test": test}
    named = None if schema.image_shape and not schema.named else schema.named
    return describe(name, parts, schema, left_out, notes, named, overlap)


def _as_bytes(rows: Batch, with_gaps: bool) -> pa.Array:
    cells = np.ascontiguousarray(rows.values.numpy()).view(np.uint8)
    if with_gaps:
        cells = np.hstack([cells, np.packbits(rows.missing.numpy(), axis=1)])
    return pa.Array.from_buffers(pa.binary(cells.shape[1]), len(cells), [None, pa.py_buffer(cells)])
