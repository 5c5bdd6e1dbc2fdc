"""A query's answer, in the form of the table that it answers."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from gencomp.common.settings import InputError
from gencomp.data.coding import Coding, typed
from gencomp.data.columns import Column
from gencomp.data.messages import quoted
from gencomp.data.outline import ROW_NAMES
from gencomp.data.table import Dialect, Table, as_text
from gencomp.rows.batch import Batch


class Answer:
    def __init__(self, table: Table, coding: Coding) -> None:
        self.table, self.coding, self.places = table, coding, coding.locate(table, may_lack=True)
        self.absent = [name for name in coding.members if name not in self.places]
        self.others = sorted(set(range(len(table.names))) - set(self.places.values()))

    @property
    def identifiers(self) -> list[str]:
        return [self.table.names[place] for place in self.others]

    @property
    def dialect(self) -> Dialect:
        table = self.table
        places = range(len(table.names)) if table.dialect.separator == ";" else self.places.values()
        columns = (Column(table, place) for place in places)
        if table.cells.has_commas and any(column.has_decimal_commas for column in columns):
            return table.dialect._replace(decimal=",")
        return table.dialect

    def _frame(self) -> pd.DataFrame:
        frame = self.table.frame().set_axis(self.table.names, axis=1)
        return frame.rename(columns={ROW_NAMES: ""}) if self.table.typed is None else frame

    def beside_identifiers(self, columns: dict[str, Any]) -> pd.DataFrame:
        identifiers = self._frame().iloc[:, self.others]
        if clash := set(self.identifiers) & set(columns):
            raise InputError(f"The input already has a column {quoted(clash.pop())}; rename it.")
        return pd.concat([identifiers, pd.DataFrame(columns, identifiers.index)], axis=1)

    def filled(self, rows: Batch, answers: Tensor) -> pd.DataFrame:
        """The table as it came, with its gaps and absent columns written, once for each answer."""
        repeated = np.arange(len(rows)).repeat(len(answers) // len(rows))
        frame, gaps, decimal = self._frame(), rows.missing.numpy()[repeated], self.dialect.decimal
        frame = frame.iloc[repeated]
        if not any(frame.index.names) and self._frame().index.equals(pd.RangeIndex(len(rows))):
            frame = frame.reset_index(drop=True)
        columns = [column for _, column in frame.items()]
        for name, guesses in self.coding.decode(answers).items():
            first, place = self.coding.members[str(name)][0], self.places.get(str(name))
            if place is None:
                columns.append(guesses.set_axis(frame.index))
            elif gaps[:, first].any():
                texts = self._spelt(first, place, guesses[gaps[:, first]], decimal)
                columns[place] = self._merged(columns[place], place, gaps[:, first], texts)
        return pd.concat(columns, axis=1)

    def _spelt(self, first: int, place: int, guesses: pd.Series, decimal: str | None) -> np.ndarray:
        """In the words of the input itself, where it has words for them."""
        variable, texts = self.coding.schema.variables[first], [*map(as_text, guesses)]
        if variable.kind == "real":
            return np.array([text.replace(".", decimal or ".") for text in texts], object)
        spellings = self.coding.spellings(variable, Column(self.table, place))
        return np.array([spellings.get(text, text) for text in texts], object)

    def _merged(
        self, column: pd.Series, place: int, gaps: np.ndarray, texts: np.ndarray
    ) -> pd.Series:
        cells, dtype = column.to_numpy(object, copy=True), self.table.dtypes[place]
        fills = typed(texts, dtype)
        cells[gaps] = fills.to_numpy(object)
        merged = pd.Series(cells, column.index, name=column.name, dtype=object)
        if dtype != "str" and fills.dtype == object:  # as a threshold's words among numbers
            return merged.map(as_text)
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if is_category:
            known = column.cat.categories
            more = known.append(pd.Index(fills).unique().difference(known))
            return merged.astype(pd.CategoricalDtype(more, column.cat.ordered))
        return merged.astype(column.dtype)
