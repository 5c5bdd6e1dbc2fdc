"""A machine with links inside its layers."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gencomp.common.memory import require_room
from gencomp.families.bm.options import BMOptions
from gencomp.families.rbm.distribution import RestrictedMachine
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.units import Units, binary_units
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class LinkedMachine(RestrictedMachine):
    """Each link is one parameter, so the matrices are symmetric with a zero diagonal."""

    def __init__(self, schema: Schema, options: BMOptions, seed: int, n_chains: int = 0) -> None:
        super().__init__(schema, options.n_hidden, seed, n_chains)
        self.linked = [binary_units(options.n_hidden), self.layer][: 1 + options.visible_links]
        require_room("machine", sum(layer.n_links for layer in self.linked))
        self.chains = pad(self.chains, (0, options.n_hidden))
        # The upper triangle of V, and of U if there is one.
        self.links = nn.ParameterList(torch.zeros(layer.n_links) for layer in self.linked)
        self.links.requires_grad_(False)

    @property
    def machine(self) -> Machine:
        restricted, links = super().machine, map(_symmetric, self.links, self.linked)
        return Machine(*restricted, *links, visible_sizes=restricted.visible_sizes)

    @property
    def couplings(self) -> list[Tensor]:
        return [self.weights, *self.links]

    def couplings_of(self, machine: Machine) -> list[Tensor]:
        _, _, _, *links = machine
        return [machine.weights, *map(_triangle, links, self.linked)]

    def details(self) -> dict[str, Any]:
        """Frobenius norms, in which each link counts twice."""
        tensors = self.machine.named_tensors.items()
        norms = {name: float(tensor.norm()) for name, tensor in tensors if tensor.ndim == 2}
        return {"norms": norms | {"ratio": norms["hidden_links"] / max(norms["weights"], 1e-30)}}

    def lower_bound(self, rows: Batch) -> Tensor:
        """By mean field."""
        return -self.machine.free_energy(self.layer.states(rows.values)) - self._kept_log_z().value


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # they outlive a validation
def _places(layer: Units, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each link lies in a flat matrix, and which link (from 1) each entry of it is."""
    size, (rows, columns) = layer.n_units, layer.linkable(torch.device("cpu")).triu().nonzero().T
    numbers = torch.zeros(size, size, dtype=torch.int32)
    numbers[rows, columns] = numbers[columns, rows] = torch.arange(1, len(rows) + 1).int()
    return (rows * size + columns).int().to(device), numbers.flatten().to(device)


def _triangle(matrix: Tensor, layer: Units) -> Tensor:
    return matrix.flatten().index_select(0, _places(layer, matrix.device)[0])


def _symmetric(triangle: Tensor, layer: Units) -> Tensor:
    entries = pad(triangle.detach(), (1, 0)).index_select(0, _places(layer, triangle.device)[1])
    return entries.view(layer.n_units, layer.n_units)
