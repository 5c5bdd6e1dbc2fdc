"""What a model needs when its normaliser is unknown: a kept log Z, and queries by sampling."""

import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks
from gencomp.common.precision import single_precision
from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler
from gencomp.models.base import Model, Options
from gencomp.models.likelihood import Likelihood
from gencomp.partition.conditioning import Conditioned, Effort
from gencomp.partition.estimate import estimate_log_partition, scout
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition
from gencomp.partition.route import Route, balanced_route
from gencomp.partition.sampling import mixed_samples
from gencomp.rows.batch import Batch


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


class EnergyModel(Model[Options]):
    """p(v) = exp(-F(v)) / Z. Raise `effort` for queries that take longer and are less noisy."""

    weights: Tensor  # (visible, hidden)
    visible_bias: Tensor
    hidden_bias: Tensor
    chains: Tensor  # (chains, state width), persistent

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.effort = 1.0
        self.known_rows: Batch | None = None  # for the checks on log Z; never saved
        self._log_z: tuple[str, LogPartition] | None = None
        self._derived: _Derived | None = None

    @property
    def machine(self) -> Machine:
        self.require_fitted()
        return Machine(self.weights.detach(), self.visible_bias.detach(), self.hidden_bias.detach())

    def set_biases(self, biases: Base) -> None:
        self.visible_bias.copy_(biases.visible_bias)
        self.hidden_bias.copy_(biases.hidden_bias)

    @property
    def chain_rows(self) -> Tensor:
        """The visible units of the persistent chains."""
        return self.chains[:, : self.n_variables].to(torch.uint8)

    @property
    def rows_are_exact(self) -> bool:
        """Whether the hidden units of a complete row are summed out exactly."""
        return True

    @property
    def derived(self) -> _Derived:
        machine = self.machine
        if self._derived is None or not self._derived.fits(machine):
            self._derived = _Derived(machine)
        return self._derived

    @property
    def route(self) -> Route:
        """What queries anneal along."""
        derived, typical = self.derived, self.chain_rows
        if derived.route is None:
            machine = derived.machine
            if not len(typical):
                typical = machine.visible_of(scout(machine, 256, self.seed).states).to(torch.uint8)
            derived.route = balanced_route(machine, typical, stream(self.seed, "route"))
        return derived.route

    @property
    def log_z(self) -> LogPartition | None:
        """The last estimate, for as long as the weights stay the same."""
        return self._log_z[1] if self._log_z and self._log_z[0] == self.derived.digest else None

    @single_precision()
    def estimate_log_z(
        self, options: PartitionOptions, rows: Batch | None = None, folder: Path | None = None
    ) -> LogPartition:
        rows = self.known_rows if rows is None else rows
        found = estimate_log_partition(self.machine, options, rows, self.chain_rows, folder)
        self._log_z = (self.derived.digest, found)
        return found

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        log_z = self.log_z
        checkpoint["gencomp"]["log_z"] = log_z and (self.derived.digest, log_z.record())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if saved := checkpoint["gencomp"]["log_z"]:
            self._log_z = (saved[0], LogPartition.from_record(saved[1]))

    def likelihood(self, x: Any) -> Likelihood:
        rows = self.encode(x)
        log_z = self._ensure_log_z(rows)
        kind = log_z.kind if self.rows_are_exact and not rows.has_gaps else "estimate"
        return Likelihood(self._query(self._log_prob, rows), kind, log_z)

    def log_prob(self, x: Any) -> Tensor:
        likelihood = self.likelihood(x)
        if not likelihood.trusted:
            warnings.warn(f"These log-probabilities rest on {likelihood.log_z}", stacklevel=2)
        return likelihood.rows

    def _fresh_samples(self, blanks: Batch, generator: torch.Generator) -> Tensor:
        steps = round(self.effort * min(3000, 300 + self.weights.numel() // 100))
        return mixed_samples(self.machine, self.route, len(blanks), max(steps, 20), generator)

    def hidden_features(self, x: Any) -> Tensor:
        """(rows, hidden): P(h = 1 | v), by mean field if linked. A gap takes its mean."""
        return self._query(self._hidden_means, self.encode(x))

    def gibbs(self, v: Any, sweeps: int = 1, seed: int | None = None) -> Tensor:
        """The visible states after that many sweeps. Without a seed, torch's global one is used."""
        rows, sampler = self.encode(v), self.derived.sampler
        if rows.has_gaps or sweeps < 0:
            raise InputError(
                "gibbs takes complete states and a count of sweeps; see sample(given=)."
            )
        generator = torch.default_generator if seed is None else stream(seed, "gibbs")

        def sweep(part: Batch) -> Tensor:
            swept = sampler.run(
                sampler.machine.states_for(part.values, generator), generator, sweeps
            )
            return sampler.machine.visible_of(swept.states)

        return Coded.of(self._query(sweep, rows), self.schema)

    @property
    def row_width(self) -> int:
        return len(self.hidden_bias)

    def _ensure_log_z(self, rows: Batch) -> LogPartition:
        typical = rows if self.known_rows is None else self.known_rows
        return self.log_z or self.estimate_log_z(PartitionOptions(), typical)

    def _log_prob(self, rows: Batch) -> Tensor:
        log_prob = self._log_sums(rows, self.effort) - self._ensure_log_z(rows).value
        return log_prob.masked_fill_(rows.missing.all(dim=1), 0.0)

    def _log_sums(self, rows: Batch, effort: float) -> Tensor:
        """log Σ exp(-E(v, h)) over the hidden units and each row's missing values."""
        sums = rows.values.new_zeros(len(rows), dtype=torch.float64)
        if (complete := ~rows.missing.any(dim=1)).any():
            sums[complete] = self._complete_log_sums(rows.values[complete], effort)
        return self._anneal(Conditioned.log_sums, rows, sums, Effort.for_sums(self.machine, effort))

    def _complete_log_sums(self, visible: Tensor, effort: float) -> Tensor:
        return -self.machine.free_energy(visible)

    def _marginals(self, rows: Batch) -> Tensor:
        budget = Effort.for_means(self.machine, self.effort)
        return rows.filled(self._anneal(Conditioned.means, rows, rows.values.float(), budget))

    def _hidden_means(self, rows: Batch) -> Tensor:
        return self.machine.mean_field(self._marginals(rows)).sigmoid()

    def _means(self, rows: Batch) -> Tensor:
        machine, visible = self.machine, self._marginals(rows)
        hidden = machine.mean_field(visible).sigmoid()
        return machine.transposed().mean_field(hidden, visible).sigmoid()

    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        budget = Effort.for_sums(self.machine, self.effort)
        return self._anneal(Conditioned.draw, rows, rows.values.float(), budget, generator)

    def _anneal(
        self,
        question: Callable[[Conditioned], Tensor],
        rows: Batch,
        answers: Tensor,
        effort: Effort,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Replace the `answers` of the incomplete rows with those of clamped annealing."""
        incomplete = rows.missing.any(dim=1)
        if incomplete.any():
            machine, route = self.machine, self.route
            source = generator or stream(self.seed, "query", rows.values, rows.observed)
            answers[incomplete] = by_chunks(
                lambda part: question(Conditioned(machine, route, part, effort, source)),
                rows[incomplete],
                effort.chains * max(self.weights.shape),
            )
        return answers
