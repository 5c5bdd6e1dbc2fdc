"""The user's own table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gencomp.common.settings import InputError
from gencomp.data.cells import number
from gencomp.data.coding import Coding
from gencomp.data.kinds import SchemaFinder
from gencomp.data.messages import listed
from gencomp.data.options import ColumnOptions, TableOptions
from gencomp.data.outline import Expected
from gencomp.data.reading import read_table
from gencomp.data.splits import Parts, Splits, with_held_out
from gencomp.data.table import Table, match_names
from gencomp.data.weights import checked_weights, thinned, with_weights
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema, Variable

KEYS = {"train": "data.path", "valid": "data.valid_path", "test": "data.test_path"}


class TableData(Splits):
    """Rows from a file. Validation and test rows come from their own files, or are held out.

    The keyword arguments are the `data.*` keys. With a `schema`, such as a trained model's, the
    columns are read as that says.

        data = TableData("survey.csv", ignore=["comment"], missing=[-99])
        print(data.summary)
    """

    def __init__(
        self, path: str | Path | None = None, schema: Schema | None = None, **options: Any
    ) -> None:
        self.options, self.given_schema = (
            TableOptions.parse({"path": path, **options}, "data."),
            schema,
        )
        super().__init__(name=self.options.path.name.split(".")[0] or "file")

    def read(self) -> Parts:
        options, paths = self.options, self._paths()
        batches, schema, left_out, notes = read_tables(self.tables(), options, self.given_schema)
        parts = dict(zip(paths, batches, strict=True))
        _refuse_copies(parts, paths)
        train, validation, test = (parts.get(part, batches[0][:0]) for part in KEYS)
        whole = thinned(Parts(train, validation, test, schema, left_out, notes), options)
        return with_held_out(whole, options)

    def tables(self) -> list[Table]:
        """The files as they are now, the training one first."""
        first, *others = self._paths().values()
        expected = Coding(self.given_schema).expected if self.given_schema else None
        table = read_table(first, self.options, expected)
        expected = expected or _expected(table)
        return [table, *(read_table(path, self.options, expected) for path in others)]

    def _paths(self) -> dict[str, Path]:
        """A folder stands for the benchmark triple in it: NAME.train.*, .valid.* and .test.*."""
        options = self.options
        paths = {"train": options.path, "valid": options.valid_path, "test": options.test_path}
        if options.path.is_dir():
            for part, given in paths.items():
                found = list(options.path.glob(f"*.{part}.*"))
                if given in (None, options.path) and len(found) != 1:
                    raise InputError(f"{options.path} needs one file named NAME.{part}.SUFFIX.")
                paths[part] = found[0] if given in (None, options.path) else given
        return {part: path for part, path in paths.items() if path}


def read_tables(
    tables: Sequence[Table], options: ColumnOptions, schema: Schema | None = None
) -> tuple[list[Batch], Schema, dict[str, str], list[str]]:
    """Each table's rows under one schema, which knows the values of all; and what to tell."""
    whole, lacking = tables[0].stacked(tables[1:])
    left_out, notes, label = {}, whole.notes, None
    if schema is None:
        finder = SchemaFinder(whole, options)
        schema = finder.find()
        left_out, notes, label = finder.left_out, notes + finder.notes, finder.label
    elif options.label and schema.classes:
        label = Variable(options.label, schema.classes, loose=bool(options.merge_spellings))
    coding = Coding(schema)
    if absent := [name for name in coding.members if name in lacking]:
        raise InputError(f"{lacking[absent[0]]} lacks the columns {listed(absent)}.")
    rows = coding.encode(whole)
    if label and label.values:
        places = Coding(replace(schema, variables=(label,))).encode(whole)
        rows = replace(rows, labels=places.values.long().masked_fill_(places.missing, -1)[:, 0])
    ends = list(pairwise(accumulate(map(len, tables), initial=0)))
    batches = [rows[first:last] for first, last in ends]
    if options.weights:
        weights = weights_in(whole, options.weights, lacking)
        batches, note = with_weights(batches, [weights[slice(*part)] for part in ends], options)
        notes = [*notes, note]
        schema = replace(schema, weights=options.weights, is_survey=batches[0].weights is not None)
    return batches, schema, left_out, notes


def weights_in(table: Table, name: str, lacking: Mapping[str, str] = {}) -> np.ndarray:
    name = match_names([name], table.names).get(name, name)
    if name in lacking or name not in table.names:
        raise InputError(f"{lacking.get(name, table.source)} lacks the column of weights.")
    amounts = Coding(Schema((Variable(name),), tuple(table.names), table.named)).encode(table)
    return checked_weights(amounts.floats()[:, 0], len(table))


def _expected(table: Table) -> Expected:
    def holds(text: str) -> bool:
        if number(text) is not None or not text:
            return True
        return bool(np.isin(np.flatnonzero(table.cells.matching((text,))), table.grid).any())

    return Expected(table.names if table.named else (), [len(table.names)], holds, table.alphabet)


def _refuse_copies(parts: dict[str, Batch], paths: dict[str, Path]) -> None:
    for first, second in (("train", "test"), ("train", "valid"), ("valid", "test")):
        if first in parts and second in parts:
            one, other = parts[first], parts[second]
            if torch.equal(one.values, other.values) and torch.equal(one.missing, other.missing):
                raise InputError(
                    f"{KEYS[second]} ({paths[second].name}) duplicates the rows of {KEYS[first]}, "
                    f"so its score would flatter the model. Without {KEYS[second]}, some rows are "
                    "held out."
                )
