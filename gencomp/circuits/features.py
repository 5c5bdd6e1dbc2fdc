"""Between rows of variables and the features that leaves are linear in."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gencomp.circuits.leaves import Family, Gaussian, family_of
from gencomp.codes import chunks, is_missing, rates
from gencomp.draws import bernoulli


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

    def __init__(self, n_variables: int, sizes: Sequence[int] | None, unit_variance: bool) -> None:
        super().__init__(np.array(sizes or [2] * n_variables), unit_variance)
        self.is_binary = sizes is None
        self.register_buffer("centres", torch.zeros(n_variables), persistent=not self.is_binary)
        self.register_buffer("scales", torch.ones(n_variables), persistent=not self.is_binary)

    def standardise(self, rows: Tensor, one_scale: bool) -> None:
        """`one_scale` suits pixels: a margin's tiny deviation would blow its rare ink up."""
        if not (real := torch.from_numpy(self.sizes == 0)).any():
            return

        def mean(term: Callable[[Tensor], Tensor]) -> Tensor:
            sums = [torch.stack([term(p).nansum(0), p.isfinite().sum(0)]) for p in chunks(rows)]
            return torch.div(*torch.stack(sums).sum(dim=0))

        centres = mean(Tensor.double).nan_to_num()
        variances = mean(lambda part: (part - centres).square())
        if one_scale:
            variances = variances[real].nanmean().expand_as(centres)
        self.centres.copy_(centres.where(real, 0.0))
        self.scales.copy_(variances.sqrt().where(real & (variances > 0), 1.0))

    def standardised(self, values: Tensor, variables: Tensor | slice = slice(None)) -> Tensor:
        if self.is_binary:
            return values
        # Beyond this a square would overflow, and every density is zero in any case.
        return ((values - self.centres[variables]) / self.scales[variables]).clamp_(-1e12, 1e12)

    def _by_family(self, rows: Tensor) -> Iterator[tuple[Family, Tensor]]:
        values, whole = self.standardised(rows), len(self.families) == 1
        return ((own, values if whole else values[:, members]) for own, members in self.members())

    def of_leaves(self, variables: np.ndarray) -> Groups:
        return Groups(self.sizes[variables], self.unit_variance)

    def columns(self, variables: np.ndarray) -> np.ndarray:
        """The features of these variables, one variable after another."""
        widths = self.widths[variables]
        shifts = np.repeat(self.starts[variables] - (widths.cumsum() - widths), widths)
        return np.asarray(shifts + np.arange(len(shifts)))

    def expand(self, rows: Tensor) -> Tensor:
        """(rows, features)."""
        return self.join([family.features(values) for family, values in self._by_family(rows)])

    def for_passes(self, rows: Tensor) -> Tensor:
        return rows if self.is_binary else self.expand(rows)

    def overall(self, rows: Tensor) -> Tensor:
        """Each feature's mean over the rows that have it, with one pseudo-count."""
        if self.is_binary:
            return torch.stack([1 - (ones := rates(rows)), ones], dim=1).flatten()
        sums = torch.stack([self.expand(part).sum(dim=0) for part in chunks(rows)]).sum(dim=0)
        return self.shares(sums)

    def shares(self, sums: Tensor) -> Tensor:
        parts = []
        for family, own in zip(self.families, self.split(sums), strict=True):
            own = own + own.new_tensor(family.neutral)
            parts.append(own / (own @ own.new_tensor(family.observed))[:, None])
        return self.join(parts)

    def log_factor(self, rows: Tensor) -> Tensor | float:
        """What turns the passes' log p into a density in the rows' own units."""
        if self.is_binary:
            return 0.0
        terms = (family.common_term(values) for family, values in self._by_family(rows))
        jacobian = (~is_missing(rows)).double() @ -self.scales.double().log()
        return sum((term for term in terms if term is not None), jacobian)

    def summarise(self, means: Tensor) -> Tensor:
        """Expected features as (rows, variables) of means, or (rows, variables, categories)."""
        if self.is_binary:
            return means.clamp_(0, 1)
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
        return values * self.scales + self.centres
