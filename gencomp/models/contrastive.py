"""Training a Boltzmann machine by (persistent) contrastive divergence."""

import math
from abc import abstractmethod
from typing import Any, Self, TypeVar

import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from gencomp.callbacks.ais import AnnealedImportanceSampling
from gencomp.callbacks.balancing import BalanceModes
from gencomp.common.chunks import spread
from gencomp.common.draws import bernoulli
from gencomp.common.memory import require_memory
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import as_tensor
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.models.base import VALIDATION, Problem
from gencomp.models.descent import Descending
from gencomp.models.energy import EnergyModel
from gencomp.models.options import ContrastiveOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

PAPER = {
    "epochs": 150, "batch_size": 64, "patience": None, "k": 20, "n_chains": 100, "burn_in": 2000,
    "optimizer": "sgd", "learning_rate": 0.01, "momentum": 0.5, "decay": False,
    "weight_decay": 2e-4, "clip_norm": 10.0, "centred": False, "hidden_bias": 0.0,
    "balancing_rounds": 0,
}  # fmt: skip
QUICK = {"k": 4, "learning_rate": 0.012, "balancing_rounds": 3}
IMPUTING_SWEEPS = 10

Options = TypeVar("Options", bound=ContrastiveOptions)


class ContrastiveModel(EnergyModel[Options], Descending[Options]):
    validations = 20
    visible_rates: Tensor  # of the training rows
    hidden_rates: Tensor  # likewise, as a running mean
    running_log_z: float | None = None  # the AIS callback's, for the validation curve

    @classmethod
    @single_precision()
    def _holding(cls, weights: Any, visible_bias: Any, hidden_bias: Any, **options: Any) -> Self:
        matrix, *biases = (as_tensor(values) for values in (weights, visible_bias, hidden_bias))
        given = Machine(matrix, *(bias.flatten() for bias in biases))
        sizes = (len(given.visible_bias), len(given.hidden_bias))
        if matrix.shape != sizes or not matrix.numel():
            raise InputError(
                f"weights must be (visible, hidden) = {sizes}, not {tuple(matrix.shape)}."
            )
        if not all(tensor.isfinite().all() for tensor in given):
            raise InputError("The weights and biases must be finite.")
        model = cls(n_hidden=sizes[1], **options)
        model.schema = Schema.of_sizes([2] * sizes[0])
        model.allocate({"chains": torch.empty(0)})
        model.weights.copy_(matrix)
        model.set_biases(given.biases)
        return model

    @abstractmethod
    def most_hidden(self, problem: Problem) -> int:
        """How many hidden units fit under the problem's ceiling."""

    def defaults(self, problem: Problem) -> dict[str, Any]:
        n_hidden = max(1, self.most_hidden(problem))
        if problem.recipe == "paper":
            return PAPER | {"n_hidden": n_hidden}
        n_hidden = self.given.get("n_hidden", n_hidden)
        n_weights = n_hidden * problem.n_variables
        length: dict[str, Any] = problem.batching(min(7000, max(1500, problem.n_rows // 4)), 512)
        if problem.recipe == "quick":
            length = problem.batching(1200, 256) | QUICK
        return length | {
            "n_hidden": n_hidden,
            "n_chains": max(128, length["batch_size"]),
            "sparsity": min(1e-3, 2.5 / problem.n_rows),  # a Laplace prior on the weights
            "weight_decay": min(2e-3, 5 / problem.n_rows),
            # Under that prior, small weights on rarely active units would never leave zero.
            "weight_scale": round(min(0.3, max(0.01, 8 / math.sqrt(n_weights))), 3),
            "hidden_bias": -1.0 if n_hidden < 100 else -2.0 if problem.n_rows < 20_000 else -4.0,
            # With many rows the prior suffices, and a noisy curve could only stop us too early.
            "patience": 10 if problem.n_rows < 20_000 else None,
        }

    def build(self, rows: Batch) -> None:
        options, generator = self.options, stream(self.seed, "start")
        units = options.n_chains * (self.n_variables + options.n_hidden)
        self.allocate({"chains": torch.empty(0)})
        require_memory(32 * units, f"{options.n_chains:,} chains")
        self.known_rows = rows
        self.visible_rates.copy_(rows.rates())
        self.weights.normal_(std=options.weight_scale, generator=generator)
        self.visible_bias.copy_(self.visible_rates.logit())
        self.hidden_bias.fill_(options.hidden_bias)
        self.hidden_rates.copy_(self.hidden_bias.sigmoid())
        machine = self.machine
        start = bernoulli(self.visible_rates.expand(options.n_chains, -1), generator)
        states = machine.states_for(start, generator)
        self.chains = make_sampler(machine).run(states, generator, options.burn_in).states

    @property
    def n_links(self) -> int:
        return 0

    def allocate(self, state: dict[str, Tensor]) -> None:
        n_visible, n_hidden = self.n_variables, self.options.n_hidden
        self._require_room(n_visible * n_hidden + n_visible + n_hidden + self.n_links)
        self.weights = nn.Parameter(torch.empty(n_visible, n_hidden), requires_grad=False)
        self.visible_bias = nn.Parameter(torch.empty(n_visible), requires_grad=False)
        self.hidden_bias = nn.Parameter(torch.empty(n_hidden), requires_grad=False)
        self.register_buffer("chains", torch.empty(len(state["chains"]), n_visible))
        self.register_buffer("visible_rates", torch.full((n_visible,), 0.5))
        self.register_buffer("hidden_rates", torch.full((n_hidden,), 0.5))

    def configure_callbacks(self) -> list[Callback]:
        balancing = BalanceModes(self.options.balancing_rounds)
        return [*super().configure_callbacks(), AnnealedImportanceSampling(), balancing]

    @property
    def validation_noise(self) -> float:
        return 0.002 * math.sqrt(self.weights.numel())

    @property
    def learning_rates(self) -> list[float]:
        return [self.options.learning_rate] * 2

    def configure_optimizers(self) -> Any:
        options = self.options
        groups: list[dict[str, Any]] = [
            {"params": [self.weights], "weight_decay": options.weight_decay},
            {"params": [self.visible_bias, self.hidden_bias]},
            *(
                {"params": [own], "weight_decay": options.weight_decay}
                for own in self.couplings[1:]
            ),
        ]
        if options.optimizer == "sgd":
            return torch.optim.SGD(groups, options.learning_rate, options.momentum, fused=True)
        return torch.optim.Adam(groups, options.learning_rate, (options.momentum, 0.99), fused=True)

    @property
    def couplings(self) -> list[Tensor]:
        """The parameters that the penalties apply to."""
        return [self.weights]

    def _couplings(self, machine: Machine) -> list[Tensor]:
        """A machine's tensors in the form of `couplings`."""
        return [machine.weights]

    def training_step(self, batch: Batch) -> None:
        self.descend(batch, decay=self.options.decay)

    def update(self, generator: torch.Generator, batch: Batch) -> None:
        options, sampler = self.options, make_sampler(self.machine)
        data = self._positive_phase(sampler, batch, generator)
        swept = self._advance(
            sampler, self.chains if options.persistent else data.states, generator
        )
        ends = swept.states
        if not options.persistent:
            ends = ends[torch.arange(len(self.chains), device=self.device) % len(ends)]
        self.chains.copy_(ends)
        model, centres = Phase(swept.states, swept.hidden_field.sigmoid_()), None
        if options.centred:
            self.hidden_rates.lerp_(data.hidden.mean(dim=0), 0.01)
            centres = torch.cat([self.visible_rates, self.hidden_rates])
        self._set_gradients(loss_gradient(sampler.machine, data, model, centres))
        if centres is not None:
            _shift_biases(sampler.machine, centres, +1)  # the gradient is for centred biases
        self.trainer.optimizers[0].step()
        if centres is not None:
            _shift_biases(self.machine, centres, -1)

    def _positive_phase(self, sampler: Sampler, batch: Batch, generator: torch.Generator) -> Phase:
        swept = sampler.run(self.completed(sampler, batch, generator), generator, sweeps=0)
        return Phase(swept.states, swept.hidden_field.sigmoid_())

    def _advance(self, sampler: Sampler, states: Tensor, generator: torch.Generator) -> Swept:
        return sampler.run(states, generator, self.options.k)

    def completed(self, sampler: Sampler, rows: Batch, generator: torch.Generator) -> Tensor:
        """Training rows with their missing values drawn from the model."""
        if rows.observed is None:
            return rows.values
        guess = rows.filled(bernoulli(self.visible_rates.expand(len(rows), -1), generator))
        states = sampler.machine.states_for(guess, generator)
        swept = sampler.run(states, generator, IMPUTING_SWEEPS, held=rows.observed)
        return sampler.machine.visible_of(swept.states)

    def _set_gradients(self, gradient: Machine) -> None:
        options = self.options
        self.visible_bias.grad, self.hidden_bias.grad = gradient.biases
        for own, slope in zip(self.couplings, self._couplings(gradient), strict=True):
            own.grad = slope.add_(own.sign(), alpha=options.sparsity) if options.sparsity else slope
        if options.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters(), options.clip_norm)

    def validation_step(self, batch: Batch) -> None:
        if self.trainer.state.fn != "fit":
            super().validation_step(batch)
        elif self.running_log_z is not None:
            rows = spread(batch, 256 if batch.has_gaps else 2048)
            score = self._log_sums(rows, effort=0.1).mean().item() - self.running_log_z
            self.log(VALIDATION, score, batch_size=len(rows))


def _shift_biases(machine: Machine, centres: Tensor, sign: int) -> None:
    """From the plain energy's biases to the centred one's, or back."""
    visible, hidden = centres[None].split(list(machine.weights.shape), dim=1)
    fields = (
        machine.transposed().hidden_field(hidden, visible),
        machine.hidden_field(visible, hidden),
    )
    for bias, field in zip(machine.biases, fields, strict=True):
        bias.add_(field[0] - bias, alpha=sign)
