"""Answers on rows: listed where that is cheap, and otherwise annealed until they pass a check."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks, chunks, spread
from gencomp.gibbs.collapsed import is_collapsible
from gencomp.gibbs.machine import Machine
from gencomp.partition.conditioning import Conditioned, Effort, Way
from gencomp.partition.listing import Listing
from gencomp.partition.result import LEAST_TOLERANCE
from gencomp.partition.route import Route
from gencomp.partition.weights import jackknife_bias, variance_of_log_mean
from gencomp.rows.batch import Batch

# Each of these grows with the effort.
LISTED_A_ROW, LISTED_IN_ALL = 2**16, 2**28  # terms; the latter take about a second
MOST_WORK_ON_SUMS, MOST_WORK_ON_STATES = 2**34, 2**31  # of a raised effort, in updates of a unit

RAISE, MOST_RAISES = 4, 4
CHECKING_WORK, FEWEST_CHECKED, MOST_CHECKED = 2**27, 64, 512
TARGET_ERROR = 0.1  # nats, of a mean over rows
LUCKY_LEAD = 0.5  # nats, by which one way may beat another on a row and mean nothing
MARGINALS_TOLERANCE, DRAWS_TOLERANCE = 0.1, 1.0  # a probability; nats


class Sums(NamedTuple):
    values: Tensor  # (rows,): log Σ exp(-E(v, h)) over the hidden units and the missing values
    n_annealed: int = 0
    error: float = 0.0  # the standard error of their mean
    bias: float = 0.0  # how far their mean may be too low, by the worst of the checks

    @property
    def failure(self) -> str | None:
        if self.bias <= LEAST_TOLERANCE:
            return None
        return f"the rows' annealed sums may be {self.bias:.2f} nats low; raise the effort"


class Answers(NamedTuple):
    values: Tensor  # (rows, visible)
    failure: str | None = None


class _Annealed(NamedTuple):
    """Each is (rows,)."""

    log_sums: Tensor
    variances: Tensor
    biases: Tensor


def are_cheap(listing: Listing, effort: float) -> Tensor:
    """(rows,): whether each is worth listing. The cheapest come first."""
    costs, order = listing.costs.sort(stable=True)
    shared = (listing.lists_hidden[order].cumsum(dim=0) > 0).double() * listing.shared_cost
    totals = costs.cumsum(dim=0) + shared
    is_cheap = (costs <= LISTED_A_ROW * effort) | (totals <= LISTED_IN_ALL * effort)
    return is_cheap[order.argsort()].to(listing.rows.values.device)


class Queries:
    """Rows hold codes. The `route` is asked for only if some row must be annealed along it."""

    def __init__(
        self,
        machine: Machine,
        route: Callable[[], Route],
        effort: float,
        generator: torch.Generator,
    ) -> None:
        self.machine, self.route, self.effort, self.generator = machine, route, effort, generator

    def log_sums(self, rows: Batch, checked: bool = True) -> Sums:
        machine, layer = self.machine, self.machine.visible
        weights = torch.ones(len(rows)) if rows.weights is None else rows.weights
        shares = (weights / weights.sum()).to(rows.values.device).double()
        values, has_gaps = torch.zeros_like(shares), rows.missing.any(dim=1)
        parts = []
        for kind, ways in ((~has_gaps, self._ways(False)), (has_gaps, self._ways(True))):
            if not kind.any():
                continue
            if ways:
                parts.append(self._settled_sums(rows[kind], shares[kind], ways, checked))
                values[kind] = parts[-1].values
            else:
                states, width = rows.values[kind], max(machine.weights.shape)
                values[kind] = -by_chunks(
                    lambda part: machine.free_energy(layer.states(part)), states, width
                )
        error = math.hypot(*(part.error for part in parts))
        return Sums(values, sum(p.n_annealed for p in parts), error, sum(p.bias for p in parts))

    def means(self, rows: Batch) -> Answers:
        """Of each visible unit, given the row."""
        values, error = self._settled_states(
            rows, Listing.means, Conditioned.means, Effort.for_means, MARGINALS_TOLERANCE
        )
        failure = f"the chains disagree by {error:.2f} on a missing value; raise the effort"
        return Answers(values, None if error <= MARGINALS_TOLERANCE else failure)

    def draws(self, rows: Batch) -> Answers:
        """A visible state for each row."""

        def listed(listing: Listing) -> Tensor:
            return listing.draws(1, self.generator)[:, 0]

        values, nats = self._settled_states(
            rows, listed, Conditioned.draw, Effort.for_sums, DRAWS_TOLERANCE
        )
        failure = f"a row's best chain outweighs the rest by {nats:.1f} nats; raise the effort"
        return Answers(values, None if nats <= DRAWS_TOLERANCE else failure)

    def _ways(self, has_gaps: bool) -> list[Way]:
        """Those that can anneal such rows, the usual one first; none if they need no annealing."""
        if not has_gaps:
            return [] if self.machine.hidden_links is None else ["mean field", "uniform"]
        if not is_collapsible(self.machine):
            return ["route", "uniform"]
        return ["route", "collapsed", "uniform"]

    def _efforts(self, work: int, most_work: float) -> Iterator[tuple[float, bool]]:
        """Rising from the given effort, which takes `work`. Each says whether it is the last."""
        for raises in range(MOST_RAISES + 1):
            work *= RAISE
            is_last = raises == MOST_RAISES or work > most_work * self.effort
            yield self.effort * RAISE**raises, is_last
            if is_last:
                return

    def _are_cheap(self, rows: Batch, effort: float) -> Tensor:
        """Lists gain from the first raise alone, as longer ones cost more than annealing."""
        return are_cheap(Listing(self.machine, rows), min(effort, RAISE * self.effort))

    def _conditioned(self, rows: Batch, effort: Effort, way: Way) -> Conditioned:
        route = self.route() if way in ("route", "collapsed") else []
        return Conditioned(self.machine, route, rows, effort, self.generator, way)

    def _pieces(self, rows: Batch, effort: Effort, way: Way) -> Iterator[Conditioned]:
        for part in chunks(rows, effort.chains * max(self.machine.weights.shape)):
            yield self._conditioned(part, effort, way)

    def _settled_sums(self, rows: Batch, shares: Tensor, ways: list[Way], checked: bool) -> Sums:
        """A check on some of the rows finds the effort and the way, which the rest then take."""
        machine, places = self.machine, torch.arange(len(rows), device=shares.device)
        work = len(rows) * Effort.for_sums(machine, self.effort, ways[0]).work(machine)
        for effort, is_last in self._efforts(work, MOST_WORK_ON_SUMS * checked):
            is_listed = self._are_cheap(rows, effort)
            is_left, found, bias = ~is_listed, shares.new_zeros(3, len(rows)), 0.0
            if checked and is_left.any():
                affordable = CHECKING_WORK // Effort.for_sums(machine, effort).work(machine)
                some = spread(places[is_left], min(MOST_CHECKED, max(FEWEST_CHECKED, affordable)))
                ways, annealed, biases = self._check(rows[some], effort, ways)
                mean_biases = (biases @ shares[some] / shares[some].sum()).nan_to_num()
                bias = float(mean_biases.max() * shares[is_left].sum())
                if bias > TARGET_ERROR and not is_last:
                    continue
                found[:, some], is_left[some] = torch.stack(annealed), False
            if is_left.any():
                budget = Effort.for_sums(machine, effort, ways[0])
                pieces = self._pieces(rows[is_left], budget, ways[0])
                found[:, is_left] = torch.cat([torch.stack(_summary(p)) for p in pieces], dim=1)
            values, variances, own_biases = found
            error, bias = math.sqrt(variances @ shares.square()), max(bias, own_biases @ shares)
            if max(bias, error) <= TARGET_ERROR:
                break
        if is_listed.any():
            values[is_listed] = Listing(machine, rows[is_listed]).log_sums()
        return Sums(values, int((~is_listed).sum()), error, float(bias))

    def _check(
        self, rows: Batch, effort: float, ways: list[Way]
    ) -> tuple[list[Way], _Annealed, Tensor]:
        """The ways to keep, the best first; its estimates; and (checks, rows) signs of their bias.

        A forward estimate is rarely much too high, so the way with the highest ones is the best.
        """
        runs = [self._conditioned(rows, Effort.for_sums(self.machine, effort, w), w) for w in ways]
        sums = torch.stack([run.log_sums() for run in runs])
        means = sums.mean(dim=1)
        best = int(means.argmax()) if means.max() - means[0] > TARGET_ERROR / 2 else 0
        annealed = _summary(runs[best])
        missed = (sums.amax(dim=0) - sums[best] - LUCKY_LEAD).relu()
        signs = runs[best].reverse_log_sums() - sums[best], missed, annealed.biases
        is_hopeless = (means < means[best] - 2) & (sums < sums[best] + LUCKY_LEAD).all(dim=1)
        rivals = [way for at, way in enumerate(ways) if at != best and not is_hopeless[at]]
        return [ways[best], *rivals], annealed, torch.stack(signs)

    def _settled_states(
        self,
        rows: Batch,
        listed: Callable[[Listing], Tensor],
        annealed: Callable[[Conditioned], tuple[Tensor, Tensor]],
        budget: Callable[[Machine, float], Effort],
        tolerance: float,
    ) -> tuple[Tensor, float]:
        """The answers, and their mean error. Rows with a large one try again.

        Each effort tries every way if that is cheap, and otherwise the next one in turn.
        """
        machine, ways = self.machine, self._ways(True)
        values, has_gaps = machine.visible.states(rows.values).float(), rows.missing.any(dim=1)
        errors = torch.where(has_gaps, math.inf, 0.0)
        masses = torch.full_like(errors, -math.inf, dtype=torch.float64)
        work = int(has_gaps.sum()) * budget(machine, self.effort).work(machine)
        for turn, (effort, _) in enumerate(self._efforts(work, MOST_WORK_ON_STATES)):
            if errors.sum() <= tolerance / 2 * has_gaps.sum():
                break
            places = (errors > tolerance / 2).nonzero()[:, 0]
            is_listed = self._are_cheap(rows[places], effort)
            if len(exact := places[is_listed]):
                values[exact], errors[exact] = listed(Listing(machine, rows[exact])), 0
            if not len(places := places[~is_listed]):
                continue
            for way in ways if work <= CHECKING_WORK else [ways[turn % len(ways)]]:
                pieces = self._pieces(rows[places], budget(machine, effort), way)
                answers = ((*annealed(piece), piece.log_sums()) for piece in pieces)
                found, own_errors, own_masses = map(torch.cat, zip(*answers, strict=True))
                # Chains that agree in a lesser mode lose to those that found a greater one.
                lead = own_masses - masses[places]
                gains = (lead > LUCKY_LEAD) | (lead > -LUCKY_LEAD) & (own_errors < errors[places])
                better = places[gains]
                values[better], masses[better] = found[gains], own_masses[gains]
                errors[better] = own_errors[gains].float()
        return values, float(errors.sum() / has_gaps.sum().clamp(min=1))


def _summary(run: Conditioned) -> _Annealed:
    weights = run.log_weights
    return _Annealed(run.log_sums(), variance_of_log_mean(weights), jackknife_bias(weights))
