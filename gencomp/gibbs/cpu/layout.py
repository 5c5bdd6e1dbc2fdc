"""The order in which the compiled sweep keeps the visible units.

Binary units come first, and fill whole words. Then come *tiles*: up to a word of variables of one
size, with the units of each value side by side, so that one vector holds that value's logit for
them all. Linked variables are drawn in turn, so each is a tile by itself. Spare units, which have
no weights and are never on, fill the gaps.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gencomp.gibbs.cpu.state import WORD
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.units import Units

NEVER_ON = -100.0  # the bias of a spare unit


class Layout:
    """A binary layer stays as it is."""

    tiles: np.ndarray | None = None  # (tiles, 3): first unit, variables, values

    def arrange(self, values: Tensor, spare: float = 0, dim: int = -1) -> Tensor:
        """Move the visible units, which come first along `dim`, to their places."""
        return values

    def restore(self, values: Tensor) -> Tensor:
        return values

    def arrange_biases(self, biases: Base) -> Base:
        return Base(self.arrange(biases.visible_bias, NEVER_ON), biases.hidden_bias)

    def arrange_machine(self, machine: Machine) -> Machine:
        """Its tensors alone: the tiles say which units form a variable."""
        links = machine.visible_links
        return replace(
            machine.with_biases(self.arrange_biases(machine.biases)),
            weights=self.arrange(machine.weights, dim=0),
            visible_links=None if links is None else self.arrange(self.arrange(links), dim=0),
            visible_sizes=None,
        )


class TiledLayout(Layout):
    def __init__(self, units: Units, linked: bool) -> None:
        first_units, sizes = np.array(units.edges[:-1]), np.array(units.sizes)
        places, tiles = np.empty(units.n_units, np.int64), []
        binary = first_units[sizes == 2]
        places[binary] = np.arange(len(binary))
        end, step = len(binary) + -len(binary) % WORD, 1 if linked else WORD
        for size in np.unique(sizes[sizes > 2]):
            alike = first_units[sizes == size]
            for members in np.split(alike, range(step, len(alike), step)):
                tile = (members + np.arange(size)[:, None]).ravel()
                places[tile] = end + np.arange(len(tile))
                tiles.append((end, len(members), size))
                end += len(tile)
        self.tiles, self.places = np.array(tiles, np.int64), torch.from_numpy(places)
        self.n_places = end + WORD - len(members)  # the last vector is read in full

    def _places(self, n_units: int) -> Tensor:
        """Of a state's first units. The hidden ones follow the spare ones."""
        n_hidden = max(0, n_units - len(self.places))
        return torch.cat([self.places[:n_units], self.n_places + torch.arange(n_hidden)])

    def arrange(self, values: Tensor, spare: float = 0, dim: int = -1) -> Tensor:
        shape, places = list(values.shape), self._places(values.shape[dim])
        shape[dim] = self.n_places + len(places[len(self.places) :])
        arranged = values.new_full(shape, spare)
        if dim == 0:
            return arranged.index_copy_(0, places, values)
        return arranged.scatter_(-1, places.expand_as(values), values)

    def restore(self, values: Tensor) -> Tensor:
        places = self._places(values.shape[1] - self.n_places + len(self.places))
        return values.gather(1, places.expand(len(values), -1))


@lru_cache(maxsize=16)
def layout_of(units: Units, linked: bool) -> Layout:
    return Layout() if units.is_binary else TiledLayout(units, linked)
