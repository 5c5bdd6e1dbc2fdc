"""Between rows of variables and the features that leaves are linear in."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gencomp.circuits.leaves import Family, Gaussian, family_of
from gencomp.common.chunks import chunks
from gencomp.common.draws import bernoulli
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

NEITHER = 255  # a byte that matches no leaf


class Groups(nn.Module):
    """Items of several families, each with its features side by side on one axis."""

    def __init__(self, sizes: np.ndarray, unit_variance: bool) -> None:
        super().__init__()
        self.sizes, self.unit_variance = sizes, unit_variance
        distinct, kinds = np.unique(sizes, return_inverse=True)
        self.families = [family_of(int(size), unit_variance) for size in distinct]
        self.widths = np.array([family.n_features for family in self.families])[kinds]
        self.starts = self.widths.cumsum() - self.widths
        self.counts = np.bincount(kinds).tolist()
        for kind, family in enumerate(self.families):
            members = np.flatnonzero(kinds == kind)
            places = self.starts[members, None] + np.arange(family.n_features)
            self.register_buffer(f"members{kind}", torch.from_numpy(members), persistent=False)
            self.register_buffer(f"places{kind}", torch.from_numpy(places), persistent=False)

    def members(self) -> Iterator[tuple[Family, Tensor]]:
        return ((own, self.get_buffer(f"members{kind}")) for kind, own in enumerate(self.families))

    def split(self, flat: Tensor) -> list[Tensor]:
        """(..., items, features) for each family."""
        if len(self.families) == 1:
            return [flat.unflatten(-1, (self.counts[0], -1))]
        return [flat[..., self.get_buffer(f"places{kind}")] for kind in range(len(self.families))]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0].flatten(start_dim=-2)
        flat = parts[0].new_empty(*parts[0].shape[:-2], int(self.widths.sum()))
        for kind, part in enumerate(parts):
            flat[..., self.get_buffer(f"places{kind}")] = part
        return flat


class Features(Groups):
    """Of a model's variables. Binary rows stay codes, which the passes expand themselves.

    Leaves model (x - centre) / scale, which leaves a discrete variable as it is.
    """

    centres: Tensor
    scales: Tensor

    def __init__(self, schema: Schema, unit_variance: bool) -> None:
        super().__init__(np.array(schema.sizes), unit_variance)
        self.is_binary = schema.is_binary
        centres = torch.zeros(len(schema), dtype=torch.float64)
        self.register_buffer("centres", centres, persistent=not self.is_binary)
        self.register_buffer("scales", torch.ones_like(centres), persistent=not self.is_binary)

    def standardise(self, rows: Batch, one_scale: bool) -> None:
        """`one_scale` suits pixels: a margin's tiny deviation would blow its rare ink up."""
        if not (real := torch.from_numpy(self.sizes == 0)).any():
            return

        def mean(term: Callable[[Tensor], Tensor]) -> Tensor:
            parts = (chunk.floats() for chunk in chunks(rows))
            sums = [torch.stack([term(part).nansum(0), part.isfinite().sum(0)]) for part in parts]
            return torch.div(*torch.stack(sums).sum(dim=0))

        centres = mean(Tensor.double).nan_to_num()
        variances = mean(lambda part: (part - centres).square())
        if one_scale:
            variances = variances[real].nanmean().expand_as(centres)
        self.centres.copy_(centres.where(real, 0.0))
        self.scales.copy_(variances.sqrt().where(real & (variances > 0), 1.0))

    def standardised(self, values: Tensor, variables: Tensor | slice = slice(None)) -> Tensor:
        """In float32, which is precise enough once the centre is taken off."""
        if self.sizes.all():
            return values.float()
        values = (values - self.centres[variables]).div_(self.scales[variables])
        # Beyond this a square would overflow, and every density is zero in any case.
        return values.clamp_(-1e12, 1e12).float()

    def _by_family(self, rows: Batch) -> Iterator[tuple[Family, Tensor]]:
        values, whole = self.standardised(rows.floats()), len(self.families) == 1
        return ((own, values if whole else values[:, members]) for own, members in self.members())

    def of_leaves(self, variables: np.ndarray) -> Groups:
        return Groups(self.sizes[variables], self.unit_variance)

    def columns(self, variables: np.ndarray) -> np.ndarray:
        """The features of these variables, one variable after another."""
        widths = self.widths[variables]
        shifts = np.repeat(self.starts[variables] - (widths.cumsum() - widths), widths)
        return np.asarray(shifts + np.arange(len(shifts)))

    def expand(self, rows: Batch) -> Tensor:
        """(rows, features)."""
        return self.join([family.features(values) for family, values in self._by_family(rows)])

    def for_passes(self, rows: Batch) -> Tensor:
        if not self.is_binary:
            return self.expand(rows)
        return rows.filled(rows.values.new_full((), NEITHER))

    def overall(self, rows: Batch) -> Tensor:
        """Each feature's mean over the rows that have it, with one pseudo-count."""
        if self.is_binary:
            return torch.stack([1 - (ones := rows.rates()), ones], dim=1).flatten()
        sums = torch.stack([self.expand(part).sum(dim=0) for part in chunks(rows)]).sum(dim=0)
        return self.shares(sums)

    def shares(self, sums: Tensor) -> Tensor:
        parts = []
        for family, own in zip(self.families, self.split(sums), strict=True):
            own = own + own.new_tensor(family.neutral)
            parts.append(own / (own @ own.new_tensor(family.observed))[:, None])
        return self.join(parts)

    def log_factor(self, rows: Batch) -> Tensor | float:
        """What turns the passes' log p into a density in the rows' own units."""
        if self.is_binary:
            return 0.0
        terms = (family.common_term(values) for family, values in self._by_family(rows))
        jacobian = (~rows.missing).double() @ -self.scales.log()
        return sum((term for term in terms if term is not None), jacobian)

    def summarise(self, means: Tensor) -> Tensor:
        """Expected features as (rows, variables) of means, or (rows, variables, categories)."""
        if self.is_binary:
            return means.clamp_(0, 1)
        means = means if self.sizes.all() else means.double()
        summary = means.new_zeros(len(means), len(self.scales), max(2, self.sizes.max()))
        for (family, members), own in zip(self.members(), self.split(means), strict=True):
            if isinstance(family, Gaussian):
                mean = own[..., 1] * self.scales[members] + self.centres[members]
                summary[:, members] = mean[..., None]
            else:
                summary[:, members, : family.n_features] = own.clamp(0, 1)
        return summary if self.sizes.max() > 2 else summary[..., 1]

    def pick(self, means: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Draws from the leaves with these expected features; without a generator, their modes."""
        if self.is_binary:
            return means.round() if generator is None else bernoulli(means, generator)
        values = means.new_empty(len(means), len(self.scales))
        for (family, members), own in zip(self.members(), self.split(means), strict=True):
            values[:, members] = family.pick(own, generator)
        return values if self.sizes.all() else values * self.scales + self.centres
