"""The Boltzmann machine with links inside its layers."""

import math
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gencomp.common.chunks import by_chunks
from gencomp.common.draws import bernoulli, uniform_like
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import as_tensor
from gencomp.gibbs.gradients import Phase
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.models.base import Problem
from gencomp.models.contrastive import ContrastiveModel
from gencomp.models.likelihood import Likelihood
from gencomp.models.options import BMOptions
from gencomp.partition.conditioning import Conditioned, Effort
from gencomp.partition.enumeration import exact_hidden_sums
from gencomp.rows.batch import Batch

MOST_ENUMERATED = 10  # hidden units, for each row
PAPER = {"epochs": 50, "batch_size": 256, "sites": 64, "link_rate": 1.0}


class BM(ContrastiveModel[BMOptions]):
    """p(v) = Σ_h exp(a·v + b·h + v·W·h + ½ h·V·h + ½ v·U·v) / Z.

    Each link is one parameter, so V and U are symmetric with a zero diagonal by construction.
    """

    family = "bm"
    options_class = BMOptions
    links: nn.ParameterList  # the upper triangle of V, and of U if there is one

    @classmethod
    def from_weights(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        hidden_links: Any,
        visible_links: Any = None,
    ) -> Self:
        """Anyone's machine over units of 0 and 1, with `weights` of shape (visible, hidden)."""
        model = cls._holding(
            weights, visible_bias, hidden_bias, visible_links=visible_links is not None
        )
        given = zip(model.links, (hidden_links, visible_links), model._link_sizes, strict=False)
        for own, values, size in given:
            links = as_tensor(values)
            fits = links.shape == (size, size) and links.isfinite().all()
            if not fits or links.diagonal().any() or not torch.allclose(links, links.T):
                raise InputError(f"Links must be a symmetric {size}×{size} with a zero diagonal.")
            own.copy_(_triangle(links))
        return model

    def most_hidden(self, problem: Problem) -> int:
        n = problem.n_variables
        spare = problem.ceiling - n - math.comb(n, 2) * self.options.visible_links
        # The largest H with H·(n + 1) + H·(H - 1) / 2 ≤ spare.
        return (math.isqrt((2 * n + 1) ** 2 + 8 * max(0, spare)) - 2 * n - 1) // 2

    def defaults(self, problem: Problem) -> dict[str, Any]:
        return super().defaults(problem) | (PAPER if problem.recipe == "paper" else {})

    def allocate(self, state: dict[str, Tensor]) -> None:
        super().allocate(state)
        self.chains = pad(self.chains, (0, self.options.n_hidden))
        self.links = nn.ParameterList(torch.zeros(math.comb(n, 2)) for n in self._link_sizes)
        self.links.requires_grad_(False)

    @property
    def _link_sizes(self) -> list[int]:
        return [self.options.n_hidden, self.n_variables][: 1 + self.options.visible_links]

    @property
    def n_links(self) -> int:
        return sum(math.comb(size, 2) for size in self._link_sizes)

    @property
    def machine(self) -> Machine:
        return Machine(*super().machine, *map(_symmetric, self.links, self._link_sizes))

    def details(self) -> dict[str, Any]:
        """Frobenius norms as in the paper's Table 8, which counts each link twice."""
        tensors = vars(self.machine).items()
        matrices = {name: own for name, own in tensors if own is not None and own.ndim == 2}
        norms = {name: float(own.norm()) for name, own in matrices.items()}
        return {"norms": norms | {"ratio": norms["hidden_links"] / max(norms["weights"], 1e-30)}}

    # Training.

    @property
    def learning_rates(self) -> list[float]:
        rate = self.options.link_rate * self.options.learning_rate
        return super().learning_rates + [rate] * len(self.links)

    def _positive_phase(self, sampler: Sampler, batch: Batch, generator: torch.Generator) -> Phase:
        visible = self.completed(sampler, batch, generator)
        hidden = sampler.machine.mean_field(visible, passes=self.options.mean_field_passes)
        return Phase(torch.cat([visible, bernoulli(hidden.sigmoid_(), generator)], dim=1), hidden)

    def _advance(self, sampler: Sampler, states: Tensor, generator: torch.Generator) -> Swept:
        sites = self.options.sites
        if sites is None or sites >= self.options.n_hidden:
            return super()._advance(sampler, states, generator)
        order = uniform_like(self.hidden_bias.expand(self.options.k, -1), generator).argsort(dim=1)
        for skipped in pad(order >= sites, (self.n_variables, 0)):
            swept = sampler.run(states, generator, held=skipped.expand_as(states))
            states = swept.states
        return swept

    def _couplings(self, machine: Machine) -> list[Tensor]:
        _, _, _, *links = machine
        return [machine.weights, *map(_triangle, links)]

    @property
    def couplings(self) -> list[Tensor]:
        return [self.weights, *self.links]

    # Likelihood.

    @property
    def rows_are_exact(self) -> bool:
        return self.options.n_hidden <= MOST_ENUMERATED

    def likelihood_bound(self, x: Any) -> Likelihood:
        """The mean-field lower bound on the likelihood of complete rows."""
        rows, machine = self.encode(x), self.machine
        if rows.has_gaps:
            raise InputError("The mean-field bound takes complete rows; use likelihood.")
        log_z = self._ensure_log_z(rows)
        bounds = -self._query(lambda part: machine.free_energy(part.values), rows) - log_z.value
        return Likelihood(bounds, "bound" if log_z.kind == "exact" else "estimated bound", log_z)

    def _complete_log_sums(self, visible: Tensor, effort: float) -> Tensor:
        machine = self.machine
        if self.rows_are_exact:
            return by_chunks(
                lambda part: exact_hidden_sums(machine, part), visible, 2**MOST_ENUMERATED
            )
        budget, generator = Effort.for_hidden_sums(machine, effort), stream(self.seed, visible)
        return by_chunks(
            lambda part: Conditioned(machine, None, Batch(part), budget, generator).log_sums(),
            visible,
            budget.chains * machine.state_width,
        )


@lru_cache(maxsize=8)
def _places(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each link lies in a flat matrix, and which link (from 1) each entry of it is."""
    rows, columns = torch.triu_indices(size, size, 1)
    numbers = torch.zeros(size, size, dtype=torch.int32)
    numbers[rows, columns] = numbers[columns, rows] = torch.arange(1, len(rows) + 1).int()
    return (rows * size + columns).int().to(device), numbers.flatten().to(device)


def _triangle(matrix: Tensor) -> Tensor:
    return matrix.flatten().index_select(0, _places(len(matrix), matrix.device)[0])


def _symmetric(triangle: Tensor, size: int) -> Tensor:
    entries = pad(triangle.detach(), (1, 0)).index_select(0, _places(size, triangle.device)[1])
    return entries.view(size, size)
