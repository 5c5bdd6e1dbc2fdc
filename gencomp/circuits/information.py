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
MOST_IN_DOUBLE = 2000  # indicators; sampling noise dwarfs float32's in a larger graph
BAND = 512  # rows of a symmetric matrix that are multiplied at once
CELLS_IN_CACHE = 2**16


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


def _gram(rows: Batch, fill: Tensor) -> Tensor:
    """Xᵀ·X, of which half is worked out. float32 counts up to sixteen million rows exactly."""
    gram, bands = torch.zeros(len(fill), len(fill)), range(0, len(fill), BAND)
    for chunk in chunks(rows):
        values = chunk.filled(fill)
        for at in bands:
            gram[at : at + BAND, at:].addmm_(values[:, at : at + BAND].T, values[:, at:])
    for at in bands:
        gram[at + BAND :, at : at + BAND] = gram[at : at + BAND, at + BAND :].T
    return gram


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
    both = _gram(rows, single).double().div_(len(rows))
    if not indicators.are_variables:
        both.masked_fill_(indicators.variables[:, None] == indicators.variables, 0)
    both.diagonal().copy_(single)
    return indicators, single.double(), both


def _entropy_terms(probabilities: Tensor) -> Tensor:
    positive = probabilities.clamp(min=1e-300)
    return positive.log().mul_(positive).neg_()  # several times as fast as torch's entr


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
    single = total(_entropy_terms(on), 0) + _entropy_terms(first)
    freedom, ends = total((on > 0).double(), 0), indicators.variables.bincount().cumsum(dim=0)
    information, step = on.new_empty(len(first), len(first)), max(1, CELLS_IN_CACHE // len(on))
    for at in range(0, len(first), step):
        band = slice(at, at + step)
        own = slice(int(ends[at - 1]) if at else 0, int(ends[band][-1]))
        of_band = _Indicators(
            indicators.variables[own] - at, indicators.codes[own], len(ends[band])
        )
        # The four parts of each pair's table: neither value is the first, one is, or both are.
        pairs, down = both[own], of_band.by_variable
        with_their_first, with_our_first = on[own, None] - total(pairs, 1), on - down(pairs, 0)
        joint = down(total(_entropy_terms(pairs), 1) + _entropy_terms(with_their_first), 0)
        joint += total(_entropy_terms(with_our_first), 1)
        joint += _entropy_terms(first - down(with_their_first, 0))
        chance = (freedom[band, None] * freedom - 1).clamp_(min=0) / (2 * len(rows))
        information[band] = (single[band, None] + single - joint - chance).clamp_(min=0)
    return np.asarray(information.fill_diagonal_(0).numpy())


def conditional_information(rows: Batch) -> np.ndarray:
    """I(x_i; x_j | all others) = -½ Σ log(1 - ρ²), from partial correlations ρ, as for Gaussians.

    Plain mutual information ties together all that one hidden cause moves, such as a garment's
    class. This keeps the direct ties, and so finds a pixel's neighbours.
    """
    indicators, on, both = _pair_rates(rows)
    covariance = both.addr_(on, on, alpha=-1)
    covariance.diagonal().add_(RIDGE)
    factor = torch.linalg.cholesky(covariance)
    partial = torch.cholesky_inverse(factor if len(on) <= MOST_IN_DOUBLE else factor.float())
    scale = partial.diagonal().rsqrt()
    partial.mul_(scale).mul_(scale[:, None])
    counts = indicators.variables.bincount()
    for end, count in zip(counts.cumsum(dim=0).tolist(), counts.tolist(), strict=True):
        if count > 1:  # whitened, a variable's indicators do not depend on their order
            block = slice(end - count, end)
            whitening = torch.linalg.inv(torch.linalg.cholesky(partial[block, block]))
            partial[block] = whitening @ partial[block]
            partial[:, block] = partial[:, block] @ whitening.T
    terms = partial.fill_diagonal_(0).square_().neg_().log1p_().mul_(-0.5)
    # It is symmetric, and LAPACK leaves it by columns.
    return np.asarray(indicators.by_variable(terms.T, 0, 1).fill_diagonal_(0).numpy())


def resamples(rows: Batch, n: int, seed: int) -> Iterator[Batch]:
    """Rows to learn each of `n` graphs from. Bootstrap samples make the graphs differ."""
    size = min(len(rows), ROWS_FOR_STRUCTURE)
    for index in range(n):
        generator = stream(seed, "graph", index)
        if n == 1:
            yield rows[torch.randperm(len(rows), generator=generator)[:size]]
        else:
            yield rows[torch.randint(len(rows), (size,), generator=generator)]
