"""The pairs of variables that depend most on each other, counted in the rows themselves."""

from typing import NamedTuple

import numpy as np
import torch

from gencomp.common.chunks import spread
from gencomp.evaluation.levels import GAP, Levels
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_ROWS, MOST_CELLS = 20_000, 2**24
MOST_INDICATORS, MOST_LEVELS = 1200, 24  # of all variables, and of one
FALSE_ALARMS = 0.01  # the chance that independent variables show any association


class Association(NamedTuple):
    """Where `first` has `first_value`, `second` has `second_value` more often than elsewhere."""

    first: int
    second: int
    strength: float  # Cramér's V
    first_value: str
    second_value: str
    share_with: float
    share_without: float
    n_rows: int  # that have both values


class Associations(NamedTuple):
    strongest: list[Association]
    n_rows: int  # that were counted
    n_variables: int


def associations(rows: Batch, schema: Schema, most: int) -> Associations:
    """Of the pairs that pass a G-test with Bonferroni's correction, on rows that have both."""
    rows = spread(rows, min(MOST_ROWS, MOST_CELLS // len(schema)))
    levels = Levels(schema, rows, n_bins=4)
    codes = levels.of(rows)
    if schema.alphabet:  # runs of '-' would tie every site to its neighbours
        codes[codes == 0] = GAP
    owners, values = _indicators(levels.counts(codes))
    if (n_variables := len(set(owners))) < 2:
        return Associations([], len(rows), n_variables)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights.numpy()
    weights = weights * weights.sum() / (weights @ weights)  # they sum to Kish's effective size
    scaled = (codes[:, owners] == values) * np.sqrt(weights, dtype=np.float32)[:, None]
    joint = (scaled.T @ scaled).astype(float)

    # `joint` is a block for each pair of variables: their contingency table.
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    lengths = np.diff(starts, append=len(owners))

    def by_pair(cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(cells, starts, axis=1), starts, axis=0)

    margins, totals = np.add.reduceat(joint, starts, axis=1), by_pair(joint).clip(1e-12)
    row_totals = margins.repeat(lengths, axis=1)
    expected = row_totals * row_totals.T / totals.repeat(lengths, axis=0).repeat(lengths, axis=1)
    expected = expected.clip(1e-12)
    g_terms = 2 * joint * np.log(joint.clip(1e-12) / expected)
    freedom = (np.add.reduceat(margins > 0, starts, axis=0, dtype=int) - 1).clip(1)
    chance = torch.special.gammaincc(
        torch.from_numpy(freedom * freedom.T / 2), torch.from_numpy(by_pair(g_terms).clip(0) / 2)
    ).numpy()
    chi_squared = by_pair((joint - expected) ** 2 / expected)
    strengths = np.sqrt(chi_squared / totals / np.minimum(freedom, freedom.T))
    n_pairs = n_variables * (n_variables - 1) / 2
    strengths = np.triu(strengths * (chance < FALSE_ALARMS / n_pairs), 1)

    found = []
    for pair in np.argsort(-strengths, axis=None, kind="stable")[:most]:
        if not strengths.flat[pair]:
            break
        one, other = (slice(starts[i], starts[i] + lengths[i]) for i in divmod(pair, n_variables))
        table = g_terms[one, other]
        a, b = np.add(np.unravel_index(table.argmax(), table.shape), (one.start, other.start))
        if row_totals[a, b] > row_totals[b, a]:  # the rarer value says more of the other
            a, b = b, a
        total, both = totals.flat[pair], joint[a, b]
        first, second = int(owners[a]), int(owners[b])
        found.append(
            Association(
                first,
                second,
                float(strengths.flat[pair]),
                levels.name(first, values[a]),
                levels.name(second, values[b]),
                both / row_totals[a, b],
                max(0, row_totals[b, a] - both) / (total - row_totals[a, b]),
                int(((codes[:, first] == values[a]) & (codes[:, second] == values[b])).sum()),
            )
        )
    return Associations(found, len(rows), n_variables)


def _indicators(counts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The variable and the level of each: the commonest levels of the most varied variables."""
    kept = [np.argsort(-own, kind="stable")[: min(MOST_LEVELS, (own > 0).sum())] for own in counts]
    varied = np.argsort([own.max() - own.sum() for own in counts], kind="stable")
    varied = varied[[len(kept[place]) > 1 for place in varied]]
    chosen = np.sort(varied[np.cumsum([len(kept[place]) for place in varied]) <= MOST_INDICATORS])
    pairs = [(place, level) for place in chosen for level in kept[place]]
    owners, values = np.array(pairs, int).reshape(-1, 2).T
    return owners, values.astype(np.int16)
