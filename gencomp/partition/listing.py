"""Exact answers on rows, by listing the hidden states or each row's completions."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.common.chunks import CELLS_AT_ONCE, by_chunks, chunks
from gencomp.gibbs.machine import Machine
from gencomp.partition.enumeration import numbered_states
from gencomp.rows.batch import Batch

HIDDEN_AT_ONCE = 512
CELLS_IN_CACHE = CELLS_AT_ONCE // 8


class _Block(NamedTuple):
    """Some of the terms of some rows' sums."""

    rows: Tensor  # (rows,): their places
    terms: Tensor  # (rows, terms), float64 logarithms
    means: Callable[[], Tensor]  # (rows or 1, terms, visible): of the units, given the term


def _count_hidden(machine: Machine) -> float:
    return 2.0 ** min(1000, len(machine.hidden_bias))


def _count_completions(machine: Machine, rows: Batch) -> Tensor:
    sizes = machine.visible.indices(rows.values.device).sizes.double()
    return by_chunks(lambda part: part.missing.double() @ sizes.log(), rows).exp().round().cpu()


class Listing:
    """Each row takes the cheaper list that its machine allows. `rows` hold codes."""

    def __init__(self, machine: Machine, rows: Batch) -> None:
        self.machine, self.rows = machine, rows
        (n_visible, n_hidden), n_states = machine.weights.shape, _count_hidden(machine)
        self.counts = _count_completions(machine, rows)
        given_hidden = n_states * (2 + n_visible / 32)
        by_hidden = torch.full_like(
            self.counts, given_hidden + 2 * n_states * n_visible / len(rows)
        )
        if machine.visible_links is not None:
            by_hidden[self.counts > 1] = math.inf
        products = sum(tensor.numel() for tensor in machine if tensor.ndim == 2) / 64
        summing = n_hidden if machine.hidden_links is None else given_hidden
        by_completions = self.counts * (2 * n_visible + products + summing)
        if machine.hidden_links is not None:
            by_completions[self.counts == 1] = math.inf
        self.lists_hidden = by_hidden < by_completions
        self.costs = by_hidden.minimum(by_completions)  # in terms of an enumeration
        # Making the hidden states costs as much for one row as for all.
        self.shared_cost = n_states * (12 * n_hidden + 2 * n_visible)

    def log_sums(self) -> Tensor:
        """log Σ exp(-E(v, h)) over the hidden units and each row's missing values."""
        sums = self._no_mass()
        for block in self._blocks():
            sums[block.rows] = sums[block.rows].logaddexp(block.terms.logsumexp(dim=1))
        return sums

    def means(self) -> Tensor:
        """Each visible unit's, given the row."""
        means = self.rows.values.new_zeros(len(self.rows), len(self.machine.weights)).double()
        for block, share in self._shared_blocks():
            own = (block.terms.softmax(dim=1)[:, None] @ block.means())[:, 0]
            means[block.rows] = means[block.rows].lerp(own, share[:, None])
        return self.machine.visible.expanded(self.rows).filled(means.float().clamp_(0, 1))

    def draws(self, n: int, generator: torch.Generator) -> Tensor:
        """(rows, n, visible): states given the row."""
        layer, device = self.machine.visible, self.rows.values.device
        means = torch.zeros(len(self.rows), n, layer.n_units, device=device)
        for block, share in self._shared_blocks():
            chosen = block.terms.softmax(dim=1).cpu().multinomial(n, True, generator=generator)
            is_taken = torch.rand(chosen.shape, generator=generator) < share.cpu()[:, None]
            row, draw = is_taken.nonzero().T
            offered = block.means().expand(len(chosen), -1, -1)
            means[block.rows[row], draw.to(device)] = offered[row, chosen[row, draw]].float()
        rows = layer.expanded(self.rows).map(lambda tensor: tensor[:, None])
        return rows.filled(layer.draw(means, generator))

    def _no_mass(self) -> Tensor:
        return self.rows.values.new_full((len(self.rows),), -math.inf, dtype=torch.float64)

    def _shared_blocks(self) -> Iterator[tuple[_Block, Tensor]]:
        """Each with its share of its rows' sums so far."""
        sums = self._no_mass()
        for block in self._blocks():
            own = block.terms.logsumexp(dim=1)
            sums[block.rows] = total = sums[block.rows].logaddexp(own)
            yield block, (own - total).exp()

    def _blocks(self) -> Iterator[_Block]:
        machine, device = self.machine.double(), self.rows.values.device
        places = torch.arange(len(self.rows))[:, None]
        if self.lists_hidden.any():
            width = max(HIDDEN_AT_ONCE, len(machine.weights))
            for part in chunks(places[self.lists_hidden], width):
                yield from self._hidden_blocks(machine, part[:, 0].to(device))
        # Rows of one octave share blocks, at most half of which is then padding.
        octaves, width = self.counts.log2().ceil(), max(machine.weights.shape)
        for octave in octaves[~self.lists_hidden].unique().tolist():
            like = places[(octaves == octave) & ~self.lists_hidden, 0]
            for part in like.split(max(1, int(CELLS_IN_CACHE / (2**octave * width)))):
                yield from self._completion_blocks(machine, part, max(1, CELLS_IN_CACHE // width))

    def _hidden_blocks(self, machine: Machine, places: Tensor) -> Iterator[_Block]:
        rows, layer, transposed = self.rows[places], machine.visible, machine.transposed()
        known, missing = layer.expanded(rows).values.double(), rows.missing.double()
        linked = 0 if (U := machine.visible_links) is None else (known @ U * known).sum(1, True) / 2
        n_states, has_gaps = machine.hidden.n_states, rows.has_gaps
        for first in range(0, n_states, HIDDEN_AT_ONCE):
            numbers = torch.arange(first, min(n_states, first + HIDDEN_AT_ONCE))[:, None]
            hidden = numbered_states(machine.hidden, numbers).to(known)
            field = transposed.hidden_field(hidden)
            terms = torch.addmm(transposed.visible_term(hidden) + linked, known, field.T)
            if has_gaps:
                terms.addmm_(missing, layer.log_normalisers(field).T)
            yield _Block(places, terms, lambda field=field: layer.means(field)[None])  # type: ignore[misc]

    def _completion_blocks(self, machine: Machine, places: Tensor, size: int) -> Iterator[_Block]:
        """A completion's codes are the digits of its number."""
        layer, device = machine.visible, self.rows.values.device
        most, counts = int(self.counts[places].max()), self.counts[places, None].to(device)
        rows = self.rows[places]
        radices = layer.indices(device).sizes.where(rows.missing, 1).double()[:, None]
        place_values = radices.cumprod(dim=2) / radices
        for first in range(0, most, size):
            numbers = torch.arange(first, min(most, first + size), device=device).double()
            shifted = (numbers[:, None] / place_values).floor_()
            digits = shifted - (shifted / radices).floor_() * radices
            states = layer.states(digits.add_(rows.values[:, None] * ~rows.missing[:, None]))
            flat = states.flatten(0, 1)
            if machine.hidden_links is None:
                terms = -machine.free_energy(flat.double())
            else:
                terms = Listing(machine, Batch(layer.codes(flat))).log_sums()
            terms = terms.view(len(rows), -1).masked_fill_(numbers >= counts, -math.inf)
            yield _Block(places.to(device), terms, states.double)
