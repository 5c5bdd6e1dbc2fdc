"""log Z by the best means at hand, checked from both sides."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks, spread
from gencomp.common.draws import draw_seed, resampled
from gencomp.common.memory import require_memory
from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.annealing import (
    Annealed,
    Tempering,
    anneal,
    fitted_schedule,
    linear_schedule,
)
from gencomp.partition.bounds import Bounds
from gencomp.partition.enumeration import enumeration_cost, exact_log_partition
from gencomp.partition.journal import Journal
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition
from gencomp.partition.route import balanced_route, drawn_from, rate_base
from gencomp.partition.weights import log_mean_exp, summarise
from gencomp.rows.batch import Batch

CHEAP_ENUMERATION = 2**30  # terms; a few seconds
LARGEST_ENUMERATION = 2**38
PILOT_STEPS = 1000
ROWS_FOR_CHECKS = 100_000
FEWEST_WEIGHTED_DRAWS = 2048  # a few rows with large counts still give their rates


def estimate_log_partition(
    machine: Machine,
    options: PartitionOptions,
    rows: Batch | None = None,
    chains: Tensor | None = None,
    folder: Path | None = None,
) -> LogPartition:
    """`rows` (codes) and persistent `chains` (visible states) give base rates and checks.

    With a `folder`, an interrupted estimate resumes from the journal that it left there.
    """
    cost = enumeration_cost(machine)
    if options.method == "exact" and cost > LARGEST_ENUMERATION:
        size = "×".join(map(str, machine.weights.shape))
        raise InputError(f"A machine of {size} units is too large to enumerate; use method=ais.")
    unbudgeted = options.method == "auto" and options.steps is None
    if options.method == "exact" or (unbudgeted and cost <= CHEAP_ENUMERATION):
        return LogPartition(exact_log_partition(machine))

    units = options.chains * options.repeats * sum(machine.weights.shape)
    require_memory(32 * (units + (options.steps or 0)), "This annealing", machine.weights.device)
    starts, searched = {}, []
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


def scout(machine: Machine, n_chains: int, seed: int, journal: Journal | None = None) -> Annealed:
    """A short run from a uniform base, whose chains can fall into modes unlike any data."""
    path = Tempering(machine, [Base(*map(torch.zeros_like, machine.biases))])
    start, betas = path.start(n_chains, stream(seed, "scouts")), linear_schedule(PILOT_STEPS)
    return anneal(path, start, betas, seed, "scouting", journal)


class _Estimator:
    def __init__(
        self,
        machine: Machine,
        options: PartitionOptions,
        starts: dict[str, Tensor],
        searched: list[Tensor],
        journal: Journal,
    ) -> None:
        """Reverse runs begin at the `starts`, and the bounds look through the `searched`."""
        self.machine, self.options, self.starts, self.journal = machine, options, starts, journal
        scouts = scout(machine, options.chains, options.seed, journal)
        n_bits = math.log2(machine.visible.n_states * machine.hidden.n_states)
        self.scouted = n_bits * math.log(2) + summarise(scouts.log_weights).log_mean
        scouted_rows = machine.visible_of(scouts.states)
        self.bounds = Bounds(machine, searched, scouted_rows)
        typical = next(iter(starts.values()), scouted_rows.to(torch.uint8))
        if options.base == "balanced" and options.method != "sis":
            route = balanced_route(machine, typical, stream(options.seed, "route"))
        else:
            route = [rate_base(machine, typical, options.base)]
        self.path = Tempering(machine, route, options.sweeps)

    @property
    def log_z0(self) -> float:
        return float(self.path.base_log_partition())

    def _anneal(self, states: Tensor, betas: np.ndarray, name: str) -> Annealed:
        name = f"{name}, {len(betas) - 1:,} temperatures"
        return anneal(self.path, states, betas, self.options.seed, name, self.journal)

    def _forward(self, betas: np.ndarray, name: str = "forward") -> Annealed:
        n = self.options.chains * self.options.repeats
        states = self.path.start(n, stream(self.options.seed, "base", name, len(betas)))
        return self._anneal(states, betas, name)

    def run(self) -> LogPartition:
        options = self.options
        given = 1 if options.method == "sis" else options.steps
        most = given or max(1, options.max_sweeps // options.sweeps)
        steps = given or min(most, 2 * PILOT_STEPS)
        pilot = None
        if options.schedule == "fitted" and steps > 1:
            pilot = self._forward(
                linear_schedule(min(steps, max(PILOT_STEPS, steps // 10))), "pilot"
            )
        while True:
            # Each run's schedule is frozen before it starts, which keeps its weights unbiased.
            betas = fitted_schedule(pilot, steps) if pilot else linear_schedule(steps)
            forward = self._forward(betas)
            result = self._summarise(forward, steps)
            if result.standard_error <= options.target_error or steps == most:
                result = self._check(result, forward, betas)
                if result.trusted or steps == most:
                    return result
            pilot = forward if pilot else None
            steps = self._raised(steps, most, forward)

    def _raised(self, steps: int, most: int, forward: Annealed) -> int:
        """Log weights have a variance near c / steps, and error² ≈ (e^variance - 1) / chains."""
        weights = forward.log_weights
        allowed = math.log1p(len(weights) * (0.8 * self.options.target_error) ** 2)
        steps = math.ceil(steps * min(8, max(2, float(weights.var()) / allowed)))
        return most if steps > 0.6 * most else steps

    def _summarise(self, forward: Annealed, steps: int) -> LogPartition:
        options = self.options
        log_mean, standard_error, ess = summarise(forward.log_weights)
        repeats = self.log_z0 + log_mean_exp(forward.log_weights.view(options.repeats, -1))
        return LogPartition(
            self.log_z0 + log_mean,
            standard_error,
            ess,
            method="sis" if options.method == "sis" else "ais",
            repeats=repeats.tolist(),
            budget={"steps": steps, "chains": options.chains, "sweeps": options.sweeps},
        )

    def _reverse(
        self, forward: Annealed, betas: np.ndarray, generator: torch.Generator
    ) -> dict[str, float]:
        n = max(2, self.options.chains // 2)
        # Drawn by weight, the end states are as near to samples of the model as we can get.
        drawn = torch.multinomial(forward.log_weights.softmax(dim=0), n, True, generator=generator)
        starts = {
            name: self.machine.states_for(drawn_from(rows, n, generator), generator)
            for name, rows in self.starts.items()
        }
        starts["end states"] = forward.states[drawn]
        states = torch.cat(list(starts.values()))
        weights = self._anneal(states, betas[::-1], "reverse").log_weights
        values = self.log_z0 - log_mean_exp(weights.view(len(starts), n))
        return dict(zip(starts, values.tolist(), strict=True))

    def _check(self, result: LogPartition, forward: Annealed, betas: np.ndarray) -> LogPartition:
        generator = stream(self.options.seed, "reverse starts", len(betas))
        reverse = self._reverse(forward, betas, generator) if self.options.reverse else {}
        bounds, mode = self.bounds.given(self.machine.visible_of(forward.states), generator)
        best_row = self.bounds.best_row
        return replace(
            result,
            reverse=reverse,
            bounds=bounds,
            scouted=self.scouted,
            unvisited_mode=None if mode is None else float(np.logaddexp(result.value, mode)),
            best_row=None if best_row is None else best_row - result.value,
        )
