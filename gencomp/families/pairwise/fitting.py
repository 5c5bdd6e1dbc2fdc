"""Training a pairwise model, by pseudo-likelihood or by persistent contrastive divergence."""

import math
from abc import abstractmethod
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import Tensor
from torch.nn.functional import pad

from gencomp.callbacks.ais import AnnealedImportanceSampling
from gencomp.common.chunks import by_chunks, spread
from gencomp.common.seeds import stream
from gencomp.families.pairwise.distribution import VisibleMachine
from gencomp.families.pairwise.options import PairwiseOptions
from gencomp.families.rbm.contrastive import MachineFitting, completed, rough_validation
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Machine
from gencomp.rows.batch import Batch
from gencomp.simd.products import binary_product


class LinkFitting(MachineFitting):
    """Adam's steps for the energy of units less their rates, so links need not learn the rates."""

    validations = 10

    def __init__(self, options: PairwiseOptions) -> None:
        super().__init__([options.learning_rate] * 2, decay=True)
        self.options = options

    @abstractmethod
    def gradients(
        self,
        distribution: VisibleMachine,
        machine: Machine,
        batch: Batch,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Of the loss, for the centred biases and for the links."""

    def momentum(self, model: Any) -> float:
        return 0.0  # persistent chains lag already

    def optimizer(self, model: Any) -> Any:
        groups: list[dict[str, Any]] = [
            {"params": [model.visible_bias]},
            {"params": [model.links], "weight_decay": self.options.weight_decay},
        ]
        return torch.optim.Adam(groups, betas=(self.momentum(model), 0.99), fused=True)

    def update(
        self, distribution: VisibleMachine, optimizer: Any, batch: Batch, generator: torch.Generator
    ) -> None:
        machine, bias = distribution.machine, distribution.visible_bias
        bias.grad, distribution.links.grad = self.gradients(distribution, machine, batch, generator)
        optimizer.step()
        bias.sub_((distribution.link_matrix - _links(machine)) @ distribution.visible_rates)


class PseudoLikelihood(LinkFitting):
    """Maximises Σ_i log p(x_i | the rest), which needs no Z. Gaps are drawn from the model."""

    merit = "validation/log_pseudo_likelihood"

    def momentum(self, model: Any) -> float:
        """It must forget well within the run."""
        updates = model.options.epochs * len(model.trainer.datamodule.train_dataloader())
        return float(min(0.9, max(0, 1 - 3 / math.sqrt(updates))))

    def gradients(
        self,
        distribution: VisibleMachine,
        machine: Machine,
        batch: Batch,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        data = _data_phase(distribution, machine, batch, generator, self.options.k)
        states = machine.visible_of(data.states)
        errors = (machine.visible.means(_field(machine, states)) - states) * data.shares[:, None]
        singles = errors.sum(dim=0)
        pairs = binary_product(states.T.bool(), errors)
        pairs.addr_(distribution.visible_rates, singles, alpha=-1)
        return singles, distribution.links_of(pairs + pairs.T)

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        machine, generator = model.machine, stream(model.seed, "validation")

        def scores(part: Batch) -> Tensor:
            data = _data_phase(model.distribution, machine, part, generator, self.options.k)
            states = machine.visible_of(data.states)
            field = _field(machine, states)
            return (field * states).sum(dim=1) - machine.visible.log_normaliser(field)

        rows = spread(rows, 2048)
        return {self.merit: rows.mean(by_chunks(scores, rows, machine.state_width))}


class PersistentDivergence(LinkFitting):
    def __init__(self, options: PairwiseOptions) -> None:
        super().__init__(options)
        self.annealing = AnnealedImportanceSampling()

    def merit_noise(self, model: Any) -> float:
        return 0.002 * math.sqrt(model.n_weights)

    def callbacks(self, model: Any) -> list[Callback]:
        return [*super().callbacks(model), self.annealing]

    def gradients(
        self,
        distribution: VisibleMachine,
        machine: Machine,
        batch: Batch,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        data, chains = (
            _data_phase(distribution, machine, batch, generator, self.options.k),
            distribution.chains,
        )
        chains.copy_(make_sampler(machine).run(chains, generator, self.options.k).states)
        centres = pad(distribution.visible_rates, (0, 1))
        gradient = loss_gradient(machine, data, Phase(chains, chains[:, -1:]), centres)
        return gradient.visible_bias, distribution.links_of(_links(gradient))

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        return rough_validation(model.distribution, rows, self.annealing.log_z)


def _links(machine: Machine) -> Tensor:
    assert machine.visible_links is not None
    return machine.visible_links


def _field(machine: Machine, states: Tensor) -> Tensor:
    """Each unit's, given the other variables."""
    return binary_product(states.bool(), _links(machine)).add_(machine.visible_bias)


def _data_phase(
    distribution: VisibleMachine,
    machine: Machine,
    rows: Batch,
    generator: torch.Generator,
    sweeps: int,
) -> Phase:
    if rows.observed is None:
        visible = machine.visible.states(rows.values)
    else:
        visible = completed(
            make_sampler(machine), rows, distribution.visible_rates, generator, max(3, sweeps)
        )
    states = pad(visible.float(), (0, 1))
    return Phase(states, states[:, -1:], rows.weights)
