"""A machine whose only weights are links between its variables."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gencomp.common.memory import require_memory
from gencomp.families.rbm.distribution import Unnormalised
from gencomp.gibbs.machine import Machine
from gencomp.rows.schema import Schema

IDLE_BIAS = -30.0  # it adds 1e-13 to log Z


class VisibleMachine(Unnormalised):
    """p(v) = exp(a·v + ½ v·U·v) / Z. Each link between two units is one parameter.

    Sweeps and annealing need a hidden layer. They get one unit, which has no weights and stays off.
    """

    layout_pairs: Tensor  # (2, pairs): the linked variables, with the earlier one first
    places: Tensor  # (links,): where each lies in the flat U, above the diagonal

    def __init__(self, schema: Schema, pairs: Tensor, seed: int, n_chains: int = 0) -> None:
        super().__init__(schema, seed, n_chains)
        n_units, pairs = self.layer.n_units, pairs.cpu().clone()
        require_memory(64 * n_units**2, f"A pairwise model of {n_units:,} units")
        linked = torch.zeros(len(schema), len(schema), dtype=torch.bool)
        linked[pairs[0], pairs[1]] = True
        places = self.layer.per_unit(self.layer.per_unit(linked).T).T.flatten().nonzero()[:, 0]
        self.register_buffer("layout_pairs", pairs)
        self.register_buffer("places", places, persistent=False)
        self.visible_bias = nn.Parameter(torch.zeros(n_units), requires_grad=False)
        self.links = nn.Parameter(torch.zeros(len(places)), requires_grad=False)
        self.chains = pad(self.chains, (0, 1))

    @property
    def link_matrix(self) -> Tensor:
        n = self.layer.n_units
        upper = self.links.new_zeros(n * n).index_copy_(0, self.places, self.links.detach())
        return upper.view(n, n) + upper.view(n, n).T

    def links_of(self, matrix: Tensor) -> Tensor:
        return matrix.flatten().index_select(0, self.places)

    @property
    def machine(self) -> Machine:
        bias = self.visible_bias.detach()
        return Machine(
            bias.new_zeros(len(bias), 1),
            bias,
            bias.new_full((1,), IDLE_BIAS),
            visible_links=self.link_matrix,
            visible_sizes=None if self.layer.is_binary else self.layer.sizes,
        )

    @property
    def n_weights(self) -> int:
        return len(self.links)

    def coupling_norms(self) -> Tensor:
        """(variables, variables): the Frobenius norm of each pair's table in the zero-sum gauge.

        That gauge leaves to the biases all that they can express. A binary variable's table is zero
        at the value without a unit, and the sums below are the same as if it were there.
        """
        index = self.layer.indices(torch.device("cpu"))
        links, sizes = self.link_matrix.cpu().double(), index.sizes.double()

        def total(values: Tensor) -> Tensor:
            """Sum the rows of each variable, and transpose."""
            sums = values.new_zeros(len(sizes), values.shape[1])
            return sums.index_add_(0, index.variables, values).T

        margins = total(total(links).square()) / sizes[:, None]
        overall = total(total(links)).square() / sizes / sizes[:, None]
        return (total(total(links.square())) - margins - margins.T + overall).clamp(min=0).sqrt()

    def details(self) -> dict[str, Any]:
        return {"linked_pairs": self.layout_pairs.shape[1]}
