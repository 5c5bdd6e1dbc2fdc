"""How the variables depend on one another in the training rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import chunks, spread
from gencomp.common.seeds import stream
from gencomp.common.settings import UnsuitedError
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_INDICATORS = 10_000  # the matrices below are square in them
MOST_VALUES, REAL_VALUES = 32, 4  # that a graph is learned from
ROWS_FOR_STRUCTURE = 50_000
RIDGE = 0.01


def as_categories(rows: Batch, schema: Schema) -> Batch:
    """A real variable becomes its quartile. Of too many values, the rarest become one."""
    if schema.is_discrete and max(schema.sizes) <= MOST_VALUES:
        return rows
    codes, sample = torch.empty(rows.shape, dtype=torch.uint8), spread(rows, ROWS_FOR_STRUCTURE)
    for place, size in enumerate(schema.sizes):
        values, seen = rows.values[:, place], sample.values[:, place][~sample.missing[:, place]]
        if size:
            ranks = (
                seen.long().bincount(minlength=size).argsort(descending=True, stable=True).argsort()
            )
            codes[:, place] = ranks.clamp(max=MOST_VALUES - 1)[values.long()]
        else:
            cuts = seen.sort().values[
                torch.arange(1, REAL_VALUES)[: len(seen)] * len(seen) // REAL_VALUES
            ]
            codes[:, place] = torch.bucketize(values.contiguous(), cuts)
    return Batch(codes if rows.observed is None else codes * rows.observed, rows.observed)


def sizes_of(rows: Batch) -> Tensor:
    return rows.values.amax(dim=0).long().clamp(min=1) + 1


class _Indicators(NamedTuple):
    """One for each value of each variable but its first, so a binary variable is its own."""

    variables: Tensor
    codes: Tensor
    n_variables: int

    @classmethod
    def of(cls, rows: Batch) -> "_Indicators":
        counts = sizes_of(rows) - 1
        variables = torch.repeat_interleave(counts)
        codes = torch.arange(len(variables)) - (counts.cumsum(dim=0) - counts)[variables] + 1
        return cls(variables, codes.to(rows.values.dtype), len(counts))

    @property
    def are_variables(self) -> bool:
        return len(self.variables) == self.n_variables

    def expand(self, rows: Batch) -> Batch:
        if self.are_variables:
            return rows
        observed = None if rows.observed is None else rows.observed[:, self.variables]
        return Batch((rows.values[:, self.variables] == self.codes).to(torch.uint8), observed)

    def by_variable(self, values: Tensor, *axes: int) -> Tensor:
        """Sums over each variable's indicators."""
        for axis in () if self.are_variables else axes:
            shape = [self.n_variables if at == axis else n for at, n in enumerate(values.shape)]
            values = values.new_zeros(shape).index_add_(axis, self.variables, values)
        return values


def _pair_rates(rows: Batch) -> tuple[_Indicators, Tensor, Tensor]:
    """How often each indicator is on, and each pair. A missing value counts by its rates."""
    indicators = _Indicators.of(rows)
    if len(indicators.variables) > MOST_INDICATORS:
        raise UnsuitedError(
            f"A graph is learned over at most {MOST_INDICATORS:,} binary variables, or as many "
            "values beyond each variable's first; use region_graph=random."
        )
    rows = indicators.expand(rows)
    single = rows.rates(alpha=0)
    if not indicators.are_variables:  # of a variable that is never observed
        single /= indicators.by_variable(single, 0)[indicators.variables].clamp(min=1)
    both = torch.zeros(len(single), len(single), dtype=torch.float64)
    for chunk in chunks(rows):
        values = chunk.filled(single)
        both += values.T @ values
    both /= len(rows)
    both.masked_fill_(indicators.variables[:, None] == indicators.variables, 0)
    both.diagonal().copy_(single)
    return indicators, single.double(), both


def _entropy_terms(probabilities: Tensor) -> Tensor:
    return torch.as_tensor(torch.special.entr(probabilities.clamp(min=0)))


def entropies(rows: Batch) -> np.ndarray:
    """Each variable's, in bits."""
    indicators = _Indicators.of(rows)
    rates = indicators.expand(rows).rates().double()
    first = 1 - indicators.by_variable(rates, 0)
    nats = indicators.by_variable(_entropy_terms(rates), 0) + _entropy_terms(first)
    return np.asarray(nats.numpy() / np.log(2))


def mutual_information(rows: Batch) -> np.ndarray:
    """I(x_i; x_j) of each pair, in nats, less what chance gives many values over two."""
    indicators, on, both = _pair_rates(rows)
    total = indicators.by_variable
    first = 1 - total(on, 0)
    with_first = on[:, None] - total(both, 1)  # (indicators, variables)
    mixed = total(_entropy_terms(with_first), 0)
    joint = (
        total(_entropy_terms(both), 0, 1)
        + mixed
        + mixed.T
        + _entropy_terms(first - total(with_first, 0))
    )
    single, freedom = (
        total(_entropy_terms(on), 0) + _entropy_terms(first),
        total((on > 0).double(), 0),
    )
    chance = (freedom[:, None] * freedom - 1).clamp(min=0) / (2 * len(rows))
    return np.asarray(
        (single[:, None] + single - joint - chance).clamp(min=0).fill_diagonal_(0).numpy()
    )


def conditional_information(rows: Batch) -> np.ndarray:
    """I(x_i; x_j | all others) = -½ Σ log(1 - ρ²), from partial correlations ρ, as for Gaussians.

    Plain mutual information ties together all that one hidden cause moves, such as a garment's
    class. This keeps the direct ties, and so finds a pixel's neighbours.
    """
    indicators, on, both = _pair_rates(rows)
    covariance = both - on[:, None] * on
    covariance.diagonal().add_(RIDGE)
    partial = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    scale = partial.diagonal().rsqrt()
    partial = partial * scale * scale[:, None]
    counts = indicators.variables.bincount()
    for end, count in zip(counts.cumsum(dim=0).tolist(), counts.tolist(), strict=True):
        if count > 1:  # whitened, a variable's indicators no longer depend on their order
            block = slice(end - count, end)
            whitening = torch.linalg.inv(torch.linalg.cholesky(partial[block, block]))
            partial[block] = whitening @ partial[block]
            partial[:, block] = partial[:, block] @ whitening.T
    terms = -0.5 * (-partial.fill_diagonal_(0).square()).log1p()
    return np.asarray(indicators.by_variable(terms, 0, 1).fill_diagonal_(0).numpy())


def resamples(rows: Batch, n: int, seed: int) -> Iterator[Batch]:
    """Rows to learn each of `n` graphs from. Bootstrap samples make the graphs differ."""
    size = min(len(rows), ROWS_FOR_STRUCTURE)
    for index in range(n):
        generator = stream(seed, "graph", index)
        if n == 1:
            yield rows[torch.randperm(len(rows), generator=generator)[:size]]
        else:
            yield rows[torch.randint(len(rows), (size,), generator=generator)]
