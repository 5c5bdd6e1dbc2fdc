"""The units of a layer, and their distribution while each variable is independent of the rest.

A binary variable is one unit. A variable of q > 2 values is q units in a row, with exactly one of
them on. A *field* gives each unit's term of -E: a binary unit's log-odds, or a softmax's logits.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from gencomp.common.chunks import chunks
from gencomp.common.draws import bernoulli, generator_on, uniform_like
from gencomp.rows.batch import Batch


class Indices(NamedTuple):
    sizes: Tensor  # (variables,)
    first_units: Tensor  # (variables,)
    variables: Tensor  # (units,): the variable that each belongs to
    codes: Tensor  # (units,): the value that each stands for
    variables_by_size: Tensor  # (variables,)
    variable_ranks: Tensor  # the inverse permutation
    units_by_size: Tensor  # (units,): sorted by their variable's size, then value, then variable
    unit_ranks: Tensor  # the inverse permutation


class Units(ABC):
    """Get one from `units_of`. Units, or variables, lie along each tensor's last dimension."""

    is_binary: bool

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self.sizes = sizes
        self.widths = tuple(1 if size == 2 else size for size in sizes)
        self.edges = (0, *accumulate(self.widths))  # where each variable's units begin and end
        self.n_units = self.edges[-1]
        self._indices: dict[torch.device, Indices] = {}

    @cached_property
    def n_states(self) -> int:
        return math.prod(self.sizes)

    def indices(self, device: torch.device) -> Indices:
        """Kept on each device, since a copy to a GPU would wait for it."""
        if device not in self._indices:
            with torch.inference_mode(False):  # they outlive a validation
                self._indices[device] = Indices(*(index.to(device) for index in self._index()))
        return self._indices[device]

    def _index(self) -> Indices:
        sizes, widths, first_units = (
            torch.tensor(numbers, dtype=torch.int64)
            for numbers in (self.sizes, self.widths, self.edges[:-1])
        )
        variables = torch.repeat_interleave(widths)
        codes = torch.arange(self.n_units) - (first_units + widths - sizes)[variables]
        variable_order = sizes.argsort(stable=True)
        unit_order = (sizes[variables] * self.n_units + codes).argsort(stable=True)
        return Indices(
            sizes, first_units, variables, codes,
            variable_order, variable_order.argsort(), unit_order, unit_order.argsort(),
        )  # fmt: skip

    def split(self, n_variables: int) -> list[tuple[slice, "Units"]]:
        """Runs of that many variables: where their units lie, and the layer that they form."""
        firsts = range(0, len(self.sizes), n_variables)
        parts = [units_of(self.sizes[first : first + n_variables]) for first in firsts]
        return [
            (slice(self.edges[first], self.edges[first] + part.n_units), part)
            for first, part in zip(firsts, parts, strict=True)
        ]

    def linkable(self, device: torch.device) -> Tensor:
        """(units, units), bool: the pairs that belong to different variables."""
        variables = self.indices(device).variables
        return variables[:, None] != variables

    @property
    def n_links(self) -> int:
        return math.comb(self.n_units, 2) - sum(math.comb(width, 2) for width in self.widths)

    # Between variables and units.

    @abstractmethod
    def per_unit(self, values: Tensor) -> Tensor:
        """Each variable's entry, of a mask for one, repeated for each of its units."""

    @abstractmethod
    def states(self, codes: Tensor) -> Tensor:
        """The units' states, in uint8."""

    @abstractmethod
    def codes(self, states: Tensor) -> Tensor:
        """The variables' values, in int64."""

    def expanded(self, rows: Batch) -> Batch:
        """Rows of codes as rows of unit states, with the units of a missing value all off."""
        states = self.states(rows.values)
        if rows.observed is None:
            return replace(rows, values=states)
        observed = self.per_unit(rows.observed)
        return replace(rows, values=states * observed, observed=observed)

    def probabilities(self, means: Tensor) -> Tensor:
        """(rows, variables, the largest size): of each value, and 0 past a variable's last."""
        index = self.indices(means.device)
        table = means.new_zeros(*means.shape[:-1], len(self.sizes), max(self.sizes))
        table[..., 0] = 1 - means[..., index.first_units]  # stays where no unit stands for code 0
        table[..., index.variables, index.codes] = means
        return table

    def rates(self, rows: Batch | Tensor, alpha: float = 1.0) -> Tensor:
        """How often each unit is on where it is observed, with α added to each value's count.

        `rows` are a batch of codes, in which a row counts by its weight, or unit states.
        """
        batch = rows if isinstance(rows, Batch) else Batch(rows)
        on, seen = batch.values.new_zeros(2, self.n_units, dtype=torch.float64)
        for chunk in chunks(batch, self.n_units):
            chunk = self.expanded(chunk) if isinstance(rows, Batch) else chunk
            counts = on.new_ones(len(chunk)) if chunk.weights is None else chunk.weights.double()
            on += counts @ chunk.values.double()
            seen += counts.sum() if chunk.observed is None else counts @ chunk.observed.double()
        sizes = self.per_unit(self.indices(on.device).sizes).double()
        total = seen + alpha * sizes
        return torch.where(total > 0, (on + alpha) / total, 1 / sizes).float()

    # Independent variables.

    @abstractmethod
    def biases(self, rates: Tensor) -> Tensor:
        """A field under which the units have these means."""

    @abstractmethod
    def means(self, field: Tensor, out: Tensor | None = None) -> Tensor:
        """P(unit is on). `out` may be `field` itself."""

    @abstractmethod
    def draw(self, means: Tensor, generator: torch.Generator) -> Tensor:
        """States as 0.0 and 1.0."""

    @abstractmethod
    def likeliest(self, means: Tensor) -> Tensor:
        """The state in which each variable has its most probable value."""

    @abstractmethod
    def log_prob(self, states: Tensor, means: Tensor) -> Tensor:
        """Of each row of states under `draw`, in float64."""

    @abstractmethod
    def entropy(self, field: Tensor) -> Tensor:
        """Of each row, in float64."""

    @abstractmethod
    def log_normalisers(self, field: Tensor) -> Tensor:
        """(rows, variables): log Σ exp(field · state) over each variable's values."""

    @abstractmethod
    def log_normaliser(self, field: Tensor, given: Tensor | None = None) -> Tensor:
        """log Σ exp(field · state) of each row, in float64.

        With `given`, the sum is over the states that agree with it wherever it is not NaN.
        """

    def bulk_log_normaliser(self, field: Tensor) -> Tensor:
        """The same for the float64 rows of an enumeration, which it may overwrite."""
        return self.log_normaliser(field)


class BinaryUnits(Units):
    is_binary = True

    def per_unit(self, values: Tensor) -> Tensor:
        return values

    def states(self, codes: Tensor) -> Tensor:
        return codes.to(torch.uint8)

    def codes(self, states: Tensor) -> Tensor:
        return states.long()

    def biases(self, rates: Tensor) -> Tensor:
        return rates.logit()

    def means(self, field: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.sigmoid(field, out=out)

    def draw(self, means: Tensor, generator: torch.Generator) -> Tensor:
        return bernoulli(means, generator)

    def likeliest(self, means: Tensor) -> Tensor:
        return means.round()

    def log_prob(self, states: Tensor, means: Tensor) -> Tensor:
        return torch.where(states == 1, means, 1 - means).double().log().sum(dim=-1)

    def entropy(self, field: Tensor) -> Tensor:
        size = field.abs()
        return (softplus(-size) + size * (-size).sigmoid()).sum(dim=-1, dtype=torch.float64)

    def log_normalisers(self, field: Tensor) -> Tensor:
        return softplus(field)

    def log_normaliser(self, field: Tensor, given: Tensor | None = None) -> Tensor:
        terms = self.log_normalisers(field)
        if given is not None:
            terms = torch.where(given.isnan(), terms, given * field)
        return terms.sum(dim=-1, dtype=torch.float64)

    def bulk_log_normaliser(self, field: Tensor) -> Tensor:
        """One logarithm for each thousand factors, which lie in [1, 2] and so cannot overflow."""
        positive_part = field.relu().sum(dim=1)
        factors = field.abs_().neg_().exp_().add_(1).split(1000, dim=1)
        return positive_part + torch.stack([part.prod(dim=1).log() for part in factors]).sum(dim=0)


class PottsUnits(Units):
    """Variables of one size share a *table* of shape (..., size, variables), so none is padded."""

    is_binary = False

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__(sizes)
        self.table_shapes = [
            (width, self.widths.count(width)) for width in sorted(set(self.widths))
        ]

    def _tables(self, values: Tensor) -> list[Tensor]:
        """A binary variable has a row for its value 1 alone."""
        ordered = _picked(values, self.indices(values.device).units_by_size)
        parts = ordered.split([math.prod(shape) for shape in self.table_shapes], dim=-1)
        return [p.unflatten(-1, shape) for p, shape in zip(parts, self.table_shapes, strict=True)]

    def _logit_tables(self, field: Tensor) -> list[Tensor]:
        tables = self._tables(field)
        return [pad(table, (0, 0, 1, 0)) if table.shape[-2] == 1 else table for table in tables]

    def _probability_tables(self, means: Tensor) -> list[Tensor]:
        tables = self._tables(means)
        return [torch.cat([1 - t, t], dim=-2) if t.shape[-2] == 1 else t for t in tables]

    def _in_variable_order(self, parts: Sequence[Tensor]) -> Tensor:
        joined = torch.cat(list(parts), dim=-1)
        return _picked(joined, self.indices(joined.device).variable_ranks)

    def per_unit(self, values: Tensor) -> Tensor:
        return _picked(values, self.indices(values.device).variables)

    def states(self, codes: Tensor) -> Tensor:
        unit_codes = self.indices(codes.device).codes.short()
        return (self.per_unit(codes.short()) == unit_codes).to(torch.uint8)

    def codes(self, states: Tensor) -> Tensor:
        tables = self._probability_tables(states if states.is_floating_point() else states.byte())
        return self._in_variable_order([table.max(dim=-2).indices for table in tables])

    def biases(self, rates: Tensor) -> Tensor:
        binary = self.per_unit(self.indices(rates.device).sizes == 2)
        return torch.where(binary, rates.logit(), rates.log())

    def means(self, field: Tensor, out: Tensor | None = None) -> Tensor:
        tables = (t.sigmoid() if t.shape[-2] == 1 else t.softmax(-2) for t in self._tables(field))
        ordered = torch.cat([table.flatten(-2) for table in tables], dim=-1)
        means = _picked(ordered, self.indices(field.device).unit_ranks)
        return means if out is None else out.copy_(means)

    def draw(self, means: Tensor, generator: torch.Generator) -> Tensor:
        generator, codes = generator_on(means.device, generator), []
        for table in self._probability_tables(means):
            passed = table.cumsum(dim=-2)
            total = passed[..., -1:, :]
            codes.append((passed < (1 - uniform_like(total, generator)) * total).sum(dim=-2))
        return self.states(self._in_variable_order(codes)).float()

    def likeliest(self, means: Tensor) -> Tensor:
        return self.states(self.codes(means)).to(means)

    def log_prob(self, states: Tensor, means: Tensor) -> Tensor:
        chosen, offered = (self._probability_tables(x.double()) for x in (states, means))
        shares = [(c * p).sum(-2) / p.sum(-2) for c, p in zip(chosen, offered, strict=True)]
        return torch.cat(shares, dim=-1).log().sum(dim=-1)

    def entropy(self, field: Tensor) -> Tensor:
        terms = [torch.special.entr(t.softmax(-2)).sum(-2) for t in self._logit_tables(field)]
        return torch.cat(terms, dim=-1).sum(dim=-1, dtype=torch.float64)

    def log_normalisers(self, field: Tensor) -> Tensor:
        return self._in_variable_order([t.logsumexp(dim=-2) for t in self._logit_tables(field)])

    def log_normaliser(self, field: Tensor, given: Tensor | None = None) -> Tensor:
        terms = self.log_normalisers(field)
        if given is None:
            return terms.sum(dim=-1, dtype=torch.float64)
        free = _picked(given, self.indices(given.device).first_units).isnan()
        clamped = (given * field).nansum(dim=-1, dtype=torch.float64)
        return clamped + (terms * free).sum(dim=-1, dtype=torch.float64)


def _picked(values: Tensor, index: Tensor) -> Tensor:
    """values[..., index], several times faster."""
    return values.gather(-1, index.expand(*values.shape[:-1], -1))


@lru_cache(maxsize=256)
def units_of(sizes: tuple[int, ...]) -> Units:
    """The layer whose variables have these numbers of values."""
    if min(sizes, default=2) < 2:
        raise ValueError(f"A machine's variable needs at least 2 values, not {min(sizes)}.")
    return BinaryUnits(sizes) if set(sizes) <= {2} else PottsUnits(sizes)


@lru_cache(maxsize=256)
def binary_units(n: int) -> Units:
    return units_of((2,) * n)
