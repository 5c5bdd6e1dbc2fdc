"""Training a Boltzmann machine by (persistent) contrastive divergence."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from gencomp.callbacks.ais import AnnealedImportanceSampling
from gencomp.callbacks.balancing import BalanceModes
from gencomp.common.chunks import spread
from gencomp.common.draws import bernoulli, uniform_like
from gencomp.families.rbm.defaults import VALIDATIONS
from gencomp.families.rbm.distribution import RestrictedMachine, Unnormalised
from gencomp.families.rbm.options import RBMOptions
from gencomp.fitting.base import VALIDATION
from gencomp.fitting.gradient import WARM_UP, HandGradient
from gencomp.gibbs.collapsed import Collapsed
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.partition.enumeration import ExactPhase
from gencomp.rows.batch import Batch

IMPUTING_SWEEPS = 10


def completed(
    sampler: Sampler,
    rows: Batch,
    rates: Tensor,
    generator: torch.Generator,
    sweeps: int = IMPUTING_SWEEPS,
) -> Tensor:
    """The units of training rows, with their missing values drawn from the model."""
    layer = sampler.machine.visible
    rows = layer.expanded(rows)
    if rows.observed is None:
        return rows.values
    guess = rows.filled(layer.draw(rates.expand(len(rows), -1), generator))
    states = sampler.machine.states_for(guess, generator)
    swept = sampler.run(states, generator, sweeps, held=rows.observed)
    return sampler.machine.visible_of(swept.states)


def rough_validation(
    distribution: Unnormalised, rows: Batch, log_z: float | None
) -> dict[str, float]:
    if log_z is None:
        return {}
    rows = spread(rows, 256 if rows.has_gaps else 2048)
    sums = distribution.queries(rows, effort=0.1).log_sums(rows, checked=False)
    return {VALIDATION: rows.mean(sums.values) - log_z}


class MachineFitting(HandGradient):
    """Its rates warm up for a sixteenth of the updates at most, as a small table gets few."""

    def __init__(self, peak_rates: list[float], decay: bool) -> None:
        super().__init__(peak_rates, decay=False)
        self.falls = decay

    def step(self, model: Any, batch: Batch) -> None:
        if self.falls:
            done, updates = model.trainer.global_step, model.options.epochs * self.n_batches
            share = min((done + 1) / min(WARM_UP, updates / 16), max(0, 1 - done / updates))
            torch.mul(self.peaks, share, out=self.rates)
        super().step(model, batch)


class ContrastiveDivergence(MachineFitting):
    validations = VALIDATIONS

    def __init__(self, options: RBMOptions, link_rates: tuple[float, ...] = ()) -> None:
        super().__init__([options.learning_rate, options.learning_rate, *link_rates], options.decay)
        self.options, self.annealing = options, AnnealedImportanceSampling()

    def merit_noise(self, model: Any) -> float:
        return 0.002 * math.sqrt(model.distribution.weights.numel())

    def callbacks(self, model: Any) -> list[Callback]:
        balancing = BalanceModes(self.options.balancing_rounds, completed)
        return [*super().callbacks(model), self.annealing, balancing]

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self.exact_phase = ExactPhase(model.machine) if self.options.exact_gradient else None
        super().on_train_start(trainer, model)

    def optimizer(self, model: Any) -> Any:
        options, distribution = self.options, model.distribution
        groups: list[dict[str, Any]] = [
            {"params": [weights], "weight_decay": options.weight_decay}
            for weights in distribution.couplings
        ]
        groups.insert(1, {"params": [distribution.visible_bias, distribution.hidden_bias]})
        if options.optimizer == "sgd":
            return torch.optim.SGD(groups, options.learning_rate, options.momentum, fused=True)
        return torch.optim.Adam(groups, options.learning_rate, (options.momentum, 0.99), fused=True)

    def update(
        self,
        distribution: RestrictedMachine,
        optimizer: Any,
        batch: Batch,
        generator: torch.Generator,
    ) -> None:
        options, sampler = self.options, make_sampler(distribution.machine)
        rates, sweeps = distribution.visible_rates, max(3, options.k)
        visible = completed(sampler, batch, rates, generator, sweeps)
        data = self.positive_phase(sampler, visible, generator)._replace(weights=batch.weights)
        samples, centres = self.negative_phase(sampler, distribution.chains, data, generator), None
        if options.centred:
            means = data.hidden.mean(dim=0) if data.weights is None else data.shares @ data.hidden
            distribution.hidden_rates.lerp_(means, 0.01)
            centres = torch.cat([distribution.visible_rates, distribution.hidden_rates])
        self._set_gradients(distribution, loss_gradient(sampler.machine, data, samples, centres))
        if centres is not None:
            _shift_biases(sampler.machine, centres, +1)  # the gradient is for centred biases
        optimizer.step()
        if centres is not None:
            _shift_biases(distribution.machine, centres, -1)

    def positive_phase(
        self, sampler: Sampler, visible: Tensor, generator: torch.Generator
    ) -> Phase:
        swept = sampler.run(visible, generator, sweeps=0)
        return Phase(swept.states, swept.hidden_field.sigmoid_())

    def negative_phase(
        self, sampler: Sampler, chains: Tensor, data: Phase, generator: torch.Generator
    ) -> Phase:
        """It leaves samples of the model in the `chains`."""
        options, machine = self.options, sampler.machine
        if self.exact_phase:
            phase = self.exact_phase(machine)
            marks = uniform_like(chains[:, 0], generator)
            means = phase.states[torch.searchsorted(phase.shares.cumsum(dim=0)[:-1], marks)]
            chains.copy_(means)
            machine.visible_of(chains).copy_(
                machine.visible.draw(machine.visible_of(means), generator)
            )
            return phase
        swept = self.advance(sampler, chains if options.persistent else data.states, generator)
        if options.collapsed_sweeps:
            swept = _collapsed(sampler, swept, options.collapsed_sweeps, generator)
        ends = swept.states
        if not options.persistent:
            ends = ends[torch.arange(len(chains), device=chains.device) % len(ends)]
        chains.copy_(ends)
        return Phase(swept.states, swept.hidden_field.sigmoid_())

    def advance(self, sampler: Sampler, states: Tensor, generator: torch.Generator) -> Swept:
        return sampler.run(states, generator, self.options.k)

    def _set_gradients(self, distribution: RestrictedMachine, gradient: Machine) -> None:
        options = self.options
        distribution.visible_bias.grad, distribution.hidden_bias.grad = gradient.biases
        slopes = distribution.couplings_of(gradient)
        for weights, slope in zip(distribution.couplings, slopes, strict=True):
            l1_penalty = options.sparsity
            weights.grad = slope.add_(weights.sign(), alpha=l1_penalty) if l1_penalty else slope
        if options.clip_norm:
            nn.utils.clip_grad_norm_(distribution.parameters(), options.clip_norm)

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        return rough_validation(model.distribution, rows, self.annealing.log_z)


def _collapsed(sampler: Sampler, swept: Swept, sweeps: int, generator: torch.Generator) -> Swept:
    collapsed = Collapsed(sampler.machine)
    hidden = sampler.machine.hidden_of(swept.states)
    if hidden is None:
        hidden = bernoulli(swept.hidden_field.sigmoid_(), generator)
    states = collapsed.states(collapsed.sweep(hidden, generator, sweeps), generator)
    return sampler.run(states, generator, sweeps=0)


def _shift_biases(machine: Machine, centres: Tensor, sign: int) -> None:
    """From the plain energy's biases to the centred one's, or back."""
    visible, hidden = centres[None].split(list(machine.weights.shape), dim=1)
    fields = (
        machine.transposed().hidden_field(hidden, visible),
        machine.hidden_field(visible, hidden),
    )
    for bias, field in zip(machine.biases, fields, strict=True):
        bias.add_(field[0] - bias, alpha=sign)
