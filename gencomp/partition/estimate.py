"""log Z by the best means at hand, checked from both sides."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks, spread
from gencomp.common.draws import draw_seed, resampled
from gencomp.common.memory import require_memory
from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.gibbs.collapsed import is_collapsible
from gencomp.gibbs.machine import Machine
from gencomp.partition.annealing import Annealed, anneal, linear_schedule
from gencomp.partition.bounds import Bounds, Modes
from gencomp.partition.ensemble import Ensemble, Forward, Member
from gencomp.partition.enumeration import enumeration_cost, exact_log_partition
from gencomp.partition.journal import Journal
from gencomp.partition.options import PartitionOptions
from gencomp.partition.paths import FREEZING_WEIGHT, CollapsedTempering, Tempering, largest_weight
from gencomp.partition.result import END_STATES, LogPartition
from gencomp.partition.route import balanced_route, difficulty, drawn_from, rate_base, uniform_base
from gencomp.partition.weights import bennett, log_mean_exp, summarise
from gencomp.rows.batch import Batch

CHEAP_ENUMERATION = 2**30  # terms; a few seconds
TERMS_A_WEIGHT = 2**16  # an RBM with a layer of 20 units has just fewer
LARGEST_ENUMERATION = 2**38
PILOT_STEPS = 1000
MOST_PATHS = 4
SUSPECTS = 32  # states from which another path is tried
NOTICEABLY_UNREACHED = 0.04  # a share of the starts that is worth another path
ROWS_FOR_CHECKS = 100_000
FEWEST_WEIGHTED_DRAWS = 2048  # a few rows with large counts still give their rates


def estimate_log_partition(
    machine: Machine,
    options: PartitionOptions,
    rows: Batch | None = None,
    chains: Tensor | None = None,
    folder: Path | None = None,
    leads: Tensor | None = None,
) -> LogPartition:
    """`rows` (codes) and persistent `chains` (visible states) give base rates and checks.

    `leads` are visible states in which to look for modes. With a `folder`, an interrupted
    estimate resumes from the journal that it left there.
    """
    cost = enumeration_cost(machine)
    if options.method == "exact" and cost > LARGEST_ENUMERATION:
        size = "×".join(map(str, machine.weights.shape))
        raise InputError(f"A machine of {size} units is too large to enumerate; use method=ais.")
    unbudgeted = options.method == "auto" and options.steps is None
    if options.method == "exact" or (unbudgeted and cost <= _cheap_enumeration(machine, options)):
        return LogPartition(exact_log_partition(machine))

    units = options.chains * options.repeats * sum(machine.weights.shape)
    require_memory(32 * (units + (options.steps or 0)), "This annealing", machine.weights.device)
    starts, searched = {}, [] if leads is None else [leads]
    if rows is not None and len(rows):
        states, starts["data"] = _data_states(machine, rows, options.seed)
        searched.append(states)
    if chains is not None and len(chains):
        starts["chains"] = chains.to(torch.uint8)
        searched.append(starts["chains"])
    sizes = () if machine.visible.is_binary else machine.visible.sizes
    path = folder and folder / f"annealing-{digest(*machine, *sizes, options, *starts.values())}.pt"
    journal = Journal(path, show_progress=True)
    result = _Estimator(machine, options, starts, searched, journal).run()
    journal.discard()
    return result


def _cheap_enumeration(machine: Machine, options: PartitionOptions) -> int:
    """A small machine anneals in a moment, so long sums pay only for a precise and plain one."""
    is_precise = options.target_error <= PartitionOptions().target_error
    if is_precise and machine.is_restricted:
        return CHEAP_ENUMERATION
    return min(CHEAP_ENUMERATION, TERMS_A_WEIGHT * max(256, machine.weights.numel()))


def _data_states(machine: Machine, rows: Batch, seed: int) -> tuple[Tensor, Tensor]:
    """Rows as complete visible states; and the same in proportion to the rows' weights.

    A row of any weight may lead to a mode, so the bounds search them all.
    """
    layer = machine.visible
    most_cells = ROWS_FOR_CHECKS * max(len(layer.sizes), 1000)
    n_rows = min(len(rows), ROWS_FOR_CHECKS, most_cells // layer.n_units)
    some = spread(rows, n_rows)
    guesses = layer.draw(layer.rates(some), stream(seed, "missing")).to(torch.uint8)

    def completed(rows: Batch) -> Tensor:
        states = by_chunks(lambda part: layer.expanded(part).filled(guesses), rows, layer.n_units)
        return states.to(machine.weights.device)

    states = completed(some)
    if rows.weights is None:
        return states, states
    shares = rows.weights / rows.weights.double().sum()
    n_draws = max(n_rows, FEWEST_WEIGHTED_DRAWS)
    return states, completed(rows[resampled(shares, n_draws, stream(seed, "weighted rows"))])


def rough_log_partition(
    machine: Machine, states: Tensor, work: float, generator: torch.Generator
) -> float:
    """An unchecked estimate for about `work` sweeps of one chain, for curves alone."""
    if enumeration_cost(machine) <= max(2**20, 50 * work):
        return exact_log_partition(machine)
    route, route_work = [rate_base(machine, states)], 100_000
    if work > 1.5 * route_work:
        route, work = balanced_route(machine, states, generator, 10, 512), work - route_work
    path, betas = Tempering(machine, route), linear_schedule(max(50, int(work / 64)))
    start = path.start(64, generator)
    run = anneal(path, start, betas, draw_seed(generator), segments=len(route))
    return float(path.base_log_partition()) + float(log_mean_exp(run.log_weights))


def _pilot_steps(machine: Machine) -> int:
    return round(PILOT_STEPS * difficulty(machine))


def scout(machine: Machine, n_chains: int, seed: int, journal: Journal | None = None) -> Annealed:
    """A short run from a uniform base, whose chains can fall into modes unlike any data."""
    path = Tempering(machine, [uniform_base(machine)])
    start = path.start(n_chains, stream(seed, "scouts"))
    betas = path.first_schedule(_pilot_steps(machine))
    return anneal(path, start, betas, seed, "scouting", journal, segments=1)


def _has_hidden_mass(result: LogPartition) -> bool:
    """Enough to be worth another path, though it may be within the tolerance."""
    at_least = max(result.unvisited_mode or -math.inf, result.lower_bound)
    return at_least > result.value + max(0.05, 2 * result.standard_error)


def _misses_modes(result: LogPartition) -> bool:
    """The end states are reached by definition, so their share is that of the weights' noise."""
    shares = result.unreached
    beyond_noise = max(shares.values(), default=0) - shares.get(END_STATES, 0)
    is_outdone = (result.scouted or -math.inf) > result.value + 1
    return beyond_noise > NOTICEABLY_UNREACHED or is_outdone or _has_hidden_mass(result)


class _Checked(NamedTuple):
    result: LogPartition
    suspects: Tensor  # states that the paths serve worst, the worst first
    terms: Tensor  # what a forward chain would weigh at each, as in `Forward`


class _Estimator:
    """Runs grow until they pass the checks. What they fail to reach gets a path of its own."""

    def __init__(
        self,
        machine: Machine,
        options: PartitionOptions,
        starts: dict[str, Tensor],
        searched: list[Tensor],
        journal: Journal,
    ) -> None:
        """Reverse runs begin at the `starts`, and the bounds look through the `searched`."""
        self.machine, self.options = machine, options
        self.generator = generator = stream(options.seed, "checks")
        self.n_reverse = max(2, options.chains // 2)
        self.starts = {
            name: machine.states_for(drawn_from(rows, self.n_reverse, generator), generator)
            for name, rows in starts.items()
        }
        self.scouts = scouts = scout(machine, options.chains, options.seed, journal)
        n_bits = math.log2(machine.visible.n_states * machine.hidden.n_states)
        self.scout_estimates = n_bits * math.log(2) + scouts.log_weights
        scouted_rows = machine.visible_of(scouts.states)
        self.bounds = Bounds(machine, searched, scouted_rows)
        self.typical = typical = next(iter(starts.values()), scouted_rows.to(torch.uint8))
        base = options.base
        if base == "balanced" and not starts and largest_weight(machine) > FREEZING_WEIGHT:
            base = "uniform"  # a route fitted to frozen scouts would only confirm their modes
        if base == "balanced" and options.method != "sis":
            route = balanced_route(machine, typical, stream(options.seed, "route"))
        else:
            route = [rate_base(machine, typical, base)]
        path, n_chains = Tempering(machine, route, options.sweeps), options.chains * options.repeats
        self.members = [Member(base, path, n_chains)]
        self.ensemble = Ensemble(self.members, options.seed, journal)

    def run(self) -> LogPartition:
        options, first = self.options, self.members[0]
        given = 1 if options.method == "sis" else options.steps
        pilot_steps, most_in_all = _pilot_steps(self.machine), options.max_sweeps // options.sweeps
        steps = given or max(1, min(most_in_all, 2 * pilot_steps))
        is_fitted = options.schedule == "fitted" and steps > 1
        if is_fitted:
            betas = first.schedule(min(steps, max(pilot_steps, steps // 10)))
            first.pilot = self.ensemble.run(first, betas, "pilot")
        while True:
            most = given or max(1, most_in_all // len(self.members))
            steps = min(steps, most)
            schedules = [member.schedule(steps) for member in self.members]
            if not is_fitted:
                schedules[0] = linear_schedule(steps)
            forward = self.ensemble.forward(schedules)
            result, needed = self._summarise(forward, steps), self._needed(steps, forward)
            is_precise = result.standard_error <= options.target_error
            is_slow = needed > min(most, 16 * steps) and len(self.members) == 1
            if is_precise or is_slow or steps == most:
                checked = self._check(result, forward, schedules)
                result, misses_modes = checked.result, _misses_modes(checked.result)
                is_done = result.trusted and (is_precise or steps == most)
                if given or (is_done and not misses_modes):
                    return result
                is_stuck = misses_modes or is_slow or steps == most
                if is_stuck and self._add_path(checked, min(steps, most_in_all // 2), forward):
                    continue
                if is_done or steps == most:
                    return result
            for member, run in zip(self.members, forward.runs, strict=True):
                member.pilot = run
            steps = min(8 * steps, max(2 * steps, needed))
            steps = most if steps > 0.6 * most else steps

    def _needed(self, steps: int, forward: Forward) -> int:
        """Log weights have a variance near c / steps, and error² ≈ (e^variance - 1) / chains."""
        allowed = math.log1p(self.members[0].n_chains * (0.8 * self.options.target_error) ** 2)
        pairs = zip(forward.shares, forward.runs, strict=True)
        variance = sum(float(shares.sum() * run.log_weights.var()) for shares, run in pairs)
        return math.ceil(steps * variance / allowed)

    def _summarise(self, forward: Forward, steps: int) -> LogPartition:
        options, error = self.options, forward.standard_error
        by_repeat = [own.view(options.repeats, -1).sum(dim=1) for own in forward.shares]
        repeats = forward.log_z + (options.repeats * torch.stack(by_repeat).sum(dim=0)).log()
        return LogPartition(
            forward.log_z,
            error,
            ess=1 / (1 + (self.members[0].n_chains - 1) * error**2),
            method="sis" if options.method == "sis" else "ais",
            repeats=repeats.tolist(),
            budget={"steps": steps, "chains": options.chains, "sweeps": options.sweeps},
            paths={m.name: float(s.sum()) for m, s in zip(self.members, by_repeat, strict=True)},
        )

    def _check(
        self, result: LogPartition, forward: Forward, schedules: list[np.ndarray]
    ) -> _Checked:
        machine, ends, value = self.machine, forward.states, result.value
        bounds, modes = self.bounds.given(machine.visible_of(ends), self.generator)
        best_row = self.bounds.best_row
        result = replace(
            result,
            bounds=bounds,
            scouted=summarise(self.scout_estimates).log_mean,
            unvisited_mode=modes and float(np.logaddexp(value, float(modes.log_masses.max()))),
            best_row=None if best_row is None else best_row - value,
        )
        if not self.options.reverse:
            return _Checked(result, ends, forward.terms)
        # Drawn by weight, the end states are as near to samples of the model as we can get.
        drawn = resampled(forward.terms.softmax(dim=0), self.n_reverse, self.generator)
        starts = self.starts | {END_STATES: ends[drawn]}
        states = torch.cat(list(starts.values()))
        terms = self.ensemble.reverse(states, schedules)
        by_start = dict(zip(starts, terms.split(self.n_reverse), strict=True))
        n = math.log(len(ends))  # a term and this make a chain's own estimate of log Z
        result = replace(
            result,
            reverse={k: float(bennett(forward.terms + n, t + n)) for k, t in by_start.items()},
            # A state is beyond reach if a chain that ended there would outweigh all the others.
            unreached={k: float((t - value).sigmoid().mean()) for k, t in by_start.items()},
        )
        if "data" in by_start:
            result = replace(result, imbalance=max(0, value - n - float(by_start["data"].mean())))
        return _Checked(result, *self._suspects(result, modes, states, terms, schedules))

    def _suspects(
        self,
        result: LogPartition,
        modes: Modes | None,
        states: Tensor,
        terms: Tensor,
        schedules: list[np.ndarray],
    ) -> tuple[Tensor, Tensor]:
        """What a bound or the scouts have found comes before the worst of the reverse runs."""
        machine, generator = self.machine, self.generator
        if modes and _has_hidden_mass(result):
            chosen = resampled(modes.log_masses.softmax(dim=0), SUSPECTS, generator)
            visible = machine.visible.draw(modes.visible[chosen], generator)
            states = machine.states_for(visible, generator)
        elif (result.scouted or -math.inf) > result.value + 1:
            shares = self.scout_estimates.softmax(dim=0)
            states = self.scouts.states[resampled(shares, SUSPECTS, generator)]
        else:
            n = int((terms > result.value - 1).sum().clamp(min=SUSPECTS // 4))
            worst = terms.argsort(descending=True, stable=True)[:n]
            return states[worst], terms[worst]
        return states, self.ensemble.reverse(states, schedules, "suspects")

    def _candidates(self, suspects: Tensor) -> Iterator[Member]:
        machine, options, number = self.machine, self.options, len(self.members)
        n_chains, rows = self.n_reverse * options.repeats, machine.visible_of(suspects)
        if is_collapsible(machine) and all(m.name != "collapsed" for m in self.members):
            base = rate_base(machine, self.typical) if self.starts else uniform_base(machine)
            yield Member("collapsed", CollapsedTempering(machine, base), n_chains)
        routes = {
            "balanced": balanced_route(machine, rows, self.generator, 10, 256),
            "matched": [rate_base(machine, rows.repeat(16, 1))],
            "uniform": [uniform_base(machine)],
        }
        if any(member.name.startswith("uniform") for member in self.members):
            del routes["uniform"]
        for name, route in routes.items():
            yield Member(f"{name} {number}", Tempering(machine, route, options.sweeps), n_chains)

    def _add_path(self, checked: _Checked, steps: int, forward: Forward) -> bool:
        """The candidate whose chains would end at the suspects most often, if it does much good."""
        if len(self.members) == MOST_PATHS or steps < 1:
            return False
        suspects, terms = (spread(own, SUSPECTS) for own in checked[1:])
        best, most_gain = None, 1.0
        for member in self._candidates(checked.suspects):
            betas = member.schedule(min(steps, 2 * PILOT_STEPS))
            rates = self.ensemble.rates(member, suspects, betas, "trying")
            # Nothing more is gained once a state is reached as often as its mass deserves.
            deserved = math.log(member.n_chains) - forward.log_z
            gain = float((rates.clamp(max=deserved) + terms).relu().mean())
            if gain > most_gain:
                best, most_gain = member, gain
        if best:
            betas = best.schedule(min(steps, PILOT_STEPS))
            best.pilot = self.ensemble.run(best, betas, "pilot")
            self.members.append(best)
        return best is not None
