"""A distribution whose normaliser is unknown: a kept log Z, and queries by sampling."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.memory import require_room
from gencomp.common.precision import single_precision
from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import as_tensor
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler
from gencomp.gibbs.units import units_of
from gencomp.models.likelihood import Likelihood, Standing
from gencomp.partition.bounds import evidence_against
from gencomp.partition.estimate import estimate_log_partition, scout
from gencomp.partition.options import PartitionOptions
from gencomp.partition.queries import Answers, Queries, Sums
from gencomp.partition.result import IMPLAUSIBLE, LogPartition
from gencomp.partition.route import Route, balanced_route
from gencomp.partition.sampling import annealed_samples, listed_samples
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

LEADS = 16  # of the scored rows: the likeliest, from which modes are sought
LOG_Z_REASON = "log Z is annealed"


class _Derived:
    """What is worked out once for a set of weights, from a copy that shows when they change."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine.map(Tensor.clone)
        self.route: Route | None = None

    def fits(self, machine: Machine) -> bool:
        same_place = machine.weights.device == self.machine.weights.device
        return same_place and all(map(torch.equal, machine, self.machine))

    @cached_property
    def digest(self) -> str:
        return digest(*self.machine)

    @cached_property
    def sampler(self) -> Sampler:
        return make_sampler(self.machine)


def given_machine(weights: Any, visible_bias: Any, hidden_bias: Any) -> Machine:
    machine = Machine(
        as_tensor(weights), as_tensor(visible_bias).flatten(), as_tensor(hidden_bias).flatten()
    )
    sizes = (len(machine.visible_bias), len(machine.hidden_bias))
    if machine.weights.shape != sizes or not machine.weights.numel():
        raise InputError(
            f"weights must be (visible, hidden) = {sizes}, not {tuple(machine.weights.shape)}."
        )
    if not all(tensor.isfinite().all() for tensor in machine):
        raise InputError("The weights and biases must be finite.")
    return machine


class Unnormalised(nn.Module, ABC):
    """p(v) = exp(-F(v)) / Z, for any `machine`.

    An answer depends on the weights, the chains, `seed`, `effort` and the kept `log_z`, and all of
    these are saved. Without a log Z the first score estimates one. The rows that it scores
    have no part in that, unless they show it to be too low.
    """

    takes_weights = True
    chains: Tensor  # (chains, state width), persistent
    visible_rates: Tensor  # of the training rows

    def __init__(self, schema: Schema, seed: int, n_chains: int) -> None:
        super().__init__()
        self.schema, self.seed, self.effort, self.layer = schema, seed, 1.0, units_of(schema.sizes)
        self.register_buffer("chains", torch.empty(n_chains, self.layer.n_units))
        self.register_buffer("visible_rates", torch.full((self.layer.n_units,), 0.5))
        self.training_rows: Batch | None = None  # for the checks on log Z; a file never holds them
        self._estimate: dict[str, Any] | None = None
        self._derived: _Derived | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_derived": None, "training_rows": None}

    @property
    @abstractmethod
    def machine(self) -> Machine: ...

    @property
    def n_weights(self) -> int:
        """What the length of annealing for samples grows with."""
        return self.machine.weights.numel()

    @property
    def chain_rows(self) -> Tensor:
        """The visible units of the persistent chains."""
        return self.chains[:, : self.layer.n_units].to(torch.uint8)

    @property
    def derived(self) -> _Derived:
        machine = self.machine
        if self._derived is None or not self._derived.fits(machine):
            self._derived = _Derived(machine)
        return self._derived

    def route(self) -> Route:
        """What queries anneal along."""
        derived, typical = self.derived, self.chain_rows
        if derived.route is None:
            machine = derived.machine
            if not len(typical):
                typical = machine.visible_of(scout(machine, 256, self.seed).states).to(torch.uint8)
            derived.route = balanced_route(machine, typical, stream(self.seed, "route"))
        return derived.route

    # The normaliser.

    @property
    def log_z(self) -> LogPartition | None:
        """The last estimate, for as long as the weights stay the same."""
        if self._estimate is None or self._estimate["weights"] != self.derived.digest:
            return None
        return LogPartition.from_record(self._estimate["log_z"])

    def has_log_z(self, options: PartitionOptions) -> bool:
        estimate = self._estimate or {}
        return self.log_z is not None and estimate.get("options") == options.model_dump()

    @single_precision()
    def estimate_log_z(
        self,
        options: PartitionOptions,
        rows: Batch | None = None,
        folder: Path | None = None,
        leads: Tensor | None = None,
    ) -> LogPartition:
        rows = self.training_rows if rows is None else rows
        found = estimate_log_partition(self.machine, options, rows, self.chain_rows, folder, leads)
        self._estimate = {
            "weights": self.derived.digest,
            "options": options.model_dump(),
            "log_z": found.record(),
        }
        return found

    def _kept_log_z(self) -> LogPartition:
        return self.log_z or self.estimate_log_z(PartitionOptions())

    def memory(self) -> dict[str, Any]:
        return {"effort": self.effort, "estimate": self._estimate if self.log_z else None}

    def recall(self, memory: dict[str, Any]) -> None:
        self.effort, self._estimate = memory.get("effort", 1.0), memory.get("estimate")

    # Queries.

    def queries(self, rows: Batch, effort: float, source: torch.Generator | None = None) -> Queries:
        """Without a `source`, the same rows get the same answers."""
        source = source or stream(self.seed, "query", rows.values, rows.observed)
        return Queries(self.machine, self.route, effort, source)

    def standing(self, rows: Batch) -> Standing:
        """Of a figure that needs nothing but log Z."""
        log_z = self._kept_log_z()
        return Standing(log_z.kind, log_z, reason=None if log_z.kind == "exact" else LOG_Z_REASON)

    @torch.no_grad()
    @single_precision()
    def checked_likelihood(self, rows: Batch) -> Likelihood:
        is_seen = ~rows.missing.all(dim=1)  # a blank row has probability one
        placed = rows[is_seen].to(self.chains.device)
        sums = self.queries(placed, self.effort).log_sums(placed)
        excess = self._check_log_z(placed, sums)
        standing = self.standing(rows)
        values = torch.zeros(len(rows), dtype=torch.float64)
        values[is_seen.cpu()] = sums.values.cpu() - self._kept_log_z().value
        if sums.n_annealed:
            summed = f"the sums of {sums.n_annealed:,} rows are annealed"
            reason = " and ".join(filter(None, (standing.reason, summed)))
            standing = replace(standing, kind="estimate", reason=reason, error=sums.error)
        failure = sums.failure or excess
        return Likelihood(values, replace(standing, failure=failure), rows.weights)

    def _check_log_z(self, rows: Batch, sums: Sums) -> str | None:
        """Estimate log Z again if these rows contradict it. Return what still does."""
        log_z = self._kept_log_z()
        if log_z.kind == "exact" or not log_z.trusted or not len(rows):
            return None
        order = sums.values.argsort(descending=True, stable=True)[:LEADS]
        likeliest = rows[order]
        leads = self.queries(likeliest, self.effort).draws(likeliest).values.to(torch.uint8)
        best_row = float(sums.values[order[0]]) - IMPLAUSIBLE * bool(sums.n_annealed)
        bound = max(best_row, evidence_against(self.machine, leads))
        if bound > log_z.value + log_z.tolerance:
            options = PartitionOptions.parse((self._estimate or {}).get("options") or {})
            log_z = self.estimate_log_z(options, leads=leads)
        if log_z.trusted and bound > log_z.value + log_z.tolerance:
            return f"these rows show that log Z is at least {bound - log_z.value:.2f} nats higher"
        return None

    def log_prob(self, rows: Batch) -> Tensor:
        return self.checked_likelihood(rows).rows.to(rows.values.device)

    marginal_log_prob = log_prob

    def _unit_means(self, rows: Batch) -> Tensor:
        return _vouched(self.queries(rows, self.effort).means(rows), "marginals")

    def _by_value(self, means: Tensor) -> Tensor:
        return means if self.layer.is_binary else self.layer.probabilities(means)

    def marginals(self, rows: Batch) -> Tensor:
        return self._by_value(self._unit_means(rows))

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        answers = self.queries(rows, self.effort, generator).draws(rows)
        return self.layer.codes(_vouched(answers, "completions")).float()

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        machine = self.machine
        if (states := listed_samples(machine, n, self.effort, generator)) is None:
            steps = max(20, round(self.effort * min(3000, 300 + self.n_weights // 100)))
            answers = annealed_samples(machine, self.route(), n, steps, generator, self.log_z)
            states = _vouched(answers, "samples")
        return self.layer.codes(states).float()


def _vouched(answers: Answers, name: str) -> Tensor:
    if answers.failure:
        warnings.warn(f"These {name} are UNTRUSTED: {answers.failure}", stacklevel=2)
    return answers.values


class RestrictedMachine(Unnormalised):
    """A machine with a layer of hidden units."""

    hidden_rates: Tensor  # of the training rows, as a running mean

    def __init__(self, schema: Schema, n_hidden: int, seed: int, n_chains: int = 0) -> None:
        super().__init__(schema, seed, n_chains)
        n_visible, self.row_width = self.layer.n_units, n_hidden
        require_room("machine", n_visible * n_hidden + n_visible + n_hidden)
        self.weights = nn.Parameter(torch.empty(n_visible, n_hidden), requires_grad=False)
        self.visible_bias = nn.Parameter(torch.empty(n_visible), requires_grad=False)
        self.hidden_bias = nn.Parameter(torch.empty(n_hidden), requires_grad=False)
        self.register_buffer("hidden_rates", torch.full((n_hidden,), 0.5))

    @property
    def machine(self) -> Machine:
        tensors = (self.weights.detach(), self.visible_bias.detach(), self.hidden_bias.detach())
        return Machine(*tensors, visible_sizes=None if self.layer.is_binary else self.layer.sizes)

    @property
    def couplings(self) -> list[Tensor]:
        """The parameters other than biases."""
        return [self.weights]

    def couplings_of(self, machine: Machine) -> list[Tensor]:
        """A machine's tensors in the form of `couplings`."""
        return [machine.weights]

    def set_biases(self, biases: Base) -> None:
        self.visible_bias.copy_(biases.visible_bias)
        self.hidden_bias.copy_(biases.hidden_bias)

    def set_machine(self, machine: Machine) -> None:
        self.set_biases(machine.biases)
        for parameter, values in zip(self.couplings, self.couplings_of(machine), strict=True):
            parameter.copy_(values)

    def hidden_means(self, rows: Batch) -> Tensor:
        return self.machine.mean_field(self._unit_means(rows)).sigmoid()

    def reconstruct(self, rows: Batch) -> Tensor:
        machine, visible = self.machine, self._unit_means(rows)
        hidden = machine.mean_field(visible).sigmoid()
        return self._by_value(self.layer.means(machine.transposed().mean_field(hidden, visible)))

    def sweep(self, rows: Batch, sweeps: int, generator: torch.Generator) -> Tensor:
        sampler = self.derived.sampler
        start = sampler.machine.states_for(self.layer.states(rows.values), generator)
        visible = sampler.machine.visible_of(sampler.run(start, generator, sweeps).states)
        return visible if self.layer.is_binary else self.layer.codes(visible).float()

    def filters(self) -> Tensor:
        weights = self.weights.T[self.weights.norm(dim=0).argsort(descending=True)]
        return 0.5 + 0.5 * weights / weights.abs().amax(dim=1, keepdim=True).clamp(min=1e-9)
