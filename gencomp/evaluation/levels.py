"""Any variable as a few levels, so that one count serves every kind."""

import numpy as np

from gencomp.common.chunks import spread
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

GAP = -1
ROWS_FOR_QUANTILES = 10_000


class Levels:
    """A discrete variable's levels are its values, and a real one's are quantile bins of `rows`."""

    def __init__(self, schema: Schema, rows: Batch, n_bins: int) -> None:
        self.schema, self.edges = schema, dict[int, np.ndarray]()
        some, shares = spread(rows, ROWS_FOR_QUANTILES), np.arange(1, n_bins) / n_bins
        values, missing = some.values.numpy(), some.missing.numpy()
        for place in (place for place, size in enumerate(schema.sizes) if not size):
            seen = values[~missing[:, place], place]
            self.edges[place] = np.unique(
                np.quantile(seen if len(seen) else [0.0], shares, method="lower")
            )
        self.sizes = np.array(
            [size or len(self.edges[place]) + 1 for place, size in enumerate(schema.sizes)]
        )

    def of(self, rows: Batch) -> np.ndarray:
        """(rows, variables), in int16."""
        values = rows.values.numpy()
        with np.errstate(invalid="ignore"):  # real values, which are replaced below
            codes = values.astype(np.int16)
        for place, edges in self.edges.items():
            codes[:, place] = edges.searchsorted(values[:, place])
        if rows.observed is not None:
            codes[~rows.observed.numpy()] = GAP
        return codes

    def counts(self, codes: np.ndarray) -> list[np.ndarray]:
        """Of each variable's levels."""
        columns = zip(np.ascontiguousarray(codes.T), self.sizes, strict=True)
        return [np.bincount(column - GAP, minlength=size + 1)[1:] for column, size in columns]

    def name(self, variable: int, level: int) -> str:
        if variable not in self.edges:
            return self.schema.variables[variable].values[level]
        edges = [f"{edge:.6g}" for edge in self.edges[variable]]
        if level == len(edges):
            return f"over {edges[-1]}"
        return f"over {edges[level - 1]}, up to {edges[level]}" if level else f"up to {edges[0]}"
