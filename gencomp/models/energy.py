"""What a model needs when its normaliser is unknown: a kept log Z, and queries by sampling."""

import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gencomp.codes import MISSING, any_missing, by_chunks, fill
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
from gencomp.seeds import digest, stream
from gencomp.settings import InputError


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
        self.known_rows: Tensor | None = None  # for the checks on log Z; never saved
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

    def estimate_log_z(
        self, options: PartitionOptions, rows: Tensor | None = None, folder: Path | None = None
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
        codes = self.encode(x)
        log_z = self._ensure_log_z(codes)
        kind = log_z.kind if self.rows_are_exact and not any_missing(codes) else "estimate"
        return Likelihood(self._query(self._log_prob, codes), kind, log_z)

    def log_prob(self, x: Any) -> Tensor:
        likelihood = self.likelihood(x)
        if not likelihood.trusted:
            warnings.warn(f"These log-probabilities rest on {likelihood.log_z}", stacklevel=2)
        return likelihood.rows

    def _fresh_samples(self, blanks: Tensor, generator: torch.Generator) -> Tensor:
        steps = round(self.effort * min(3000, 300 + self.weights.numel() // 100))
        return mixed_samples(self.machine, self.route, len(blanks), max(steps, 20), generator)

    def hidden_features(self, x: Any) -> Tensor:
        """(rows, hidden): P(h = 1 | v), by mean field if linked. A gap takes its mean."""
        return self._query(self._hidden_means, self.encode(x))

    def gibbs(self, v: Any, sweeps: int = 1, seed: int | None = None) -> Tensor:
        """The visible states after that many sweeps. Without a seed, torch's global one is used."""
        codes, sampler = self.encode(v), self.derived.sampler
        if any_missing(codes) or sweeps < 0:
            raise InputError(
                "gibbs takes complete states and a count of sweeps; see sample(given=)."
            )
        generator = torch.default_generator if seed is None else stream(seed, "gibbs")

        def sweep(part: Tensor) -> Tensor:
            swept = sampler.run(sampler.machine.states_for(part, generator), generator, sweeps)
            return sampler.machine.visible_of(swept.states)

        return self._query(sweep, codes)

    @property
    def row_width(self) -> int:
        return len(self.hidden_bias)

    def _ensure_log_z(self, codes: Tensor) -> LogPartition:
        rows = codes if self.known_rows is None else self.known_rows
        return self.log_z or self.estimate_log_z(PartitionOptions(), rows)

    def _log_prob(self, codes: Tensor) -> Tensor:
        log_prob = self._log_sums(codes, self.effort) - self._ensure_log_z(codes).value
        return log_prob.masked_fill_((codes == MISSING).all(dim=1), 0.0)

    def _log_sums(self, codes: Tensor, effort: float) -> Tensor:
        """log Σ exp(-E(v, h)) over the hidden units and each row's missing values."""
        sums = codes.new_zeros(len(codes), dtype=torch.float64)
        if (complete := (codes != MISSING).all(dim=1)).any():
            sums[complete] = self._complete_log_sums(codes[complete], effort)
        return self._anneal(
            Conditioned.log_sums, codes, sums, Effort.for_sums(self.machine, effort)
        )

    def _complete_log_sums(self, codes: Tensor, effort: float) -> Tensor:
        return -self.machine.free_energy(codes)

    def _marginals(self, codes: Tensor) -> Tensor:
        budget = Effort.for_means(self.machine, self.effort)
        return fill(codes, self._anneal(Conditioned.means, codes, codes.float(), budget))

    def _hidden_means(self, codes: Tensor) -> Tensor:
        return self.machine.mean_field(self._marginals(codes)).sigmoid()

    def _means(self, codes: Tensor) -> Tensor:
        machine, visible = self.machine, self._marginals(codes)
        hidden = machine.mean_field(visible).sigmoid()
        return machine.transposed().mean_field(hidden, visible).sigmoid()

    def _draw(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        budget = Effort.for_sums(self.machine, self.effort)
        return self._anneal(Conditioned.draw, codes, codes.float(), budget, generator)

    def _anneal(
        self,
        question: Callable[[Conditioned], Tensor],
        codes: Tensor,
        answers: Tensor,
        effort: Effort,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Replace the `answers` of the incomplete rows with those of clamped annealing."""
        incomplete = (codes == MISSING).any(dim=1)
        if incomplete.any():
            machine, route = self.machine, self.route
            source = generator or stream(self.seed, "query", codes)
            answers[incomplete] = by_chunks(
                lambda part: question(Conditioned(machine, route, part, effort, source)),
                codes[incomplete],
                effort.chains * max(self.weights.shape),
            )
        return answers
