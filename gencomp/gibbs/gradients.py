"""The likelihood gradient of a machine, from rows of data and from samples of the model."""

from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.gibbs.machine import Machine
from gencomp.simd.products import binary_product


class Phase(NamedTuple):
    states: Tensor  # (rows, state width)
    hidden: Tensor  # (rows, hidden): probabilities, given the rest of the state or by mean field
    weights: Tensor | None = None  # (rows,), with a positive sum; None if each row counts once
    are_binary: bool = True  # or else the visible units are probabilities, given the hidden ones

    @property
    def shares(self) -> Tensor:
        """Each row's share of the phase's mean."""
        if self.weights is None:
            return self.hidden.new_full((len(self.states),), 1 / len(self.states))
        return (self.weights / self.weights.sum()).to(self.hidden)


def loss_gradient(machine: Machine, data: Phase, model: Phase, centres: Tensor | None) -> Machine:
    """∇ of -log p for the energy -(v-μ)·W·(h-ν) - a·v - b·h: E_model - E_data, each phase a mean.

    `centres` is μ, then ν, and links are centred alike. Without them it is the plain gradient.
    Centres at the data's means free the weights from learning what the biases can (Montavon and
    Müller 2012).
    """
    n_visible, n_hidden = machine.weights.shape
    states, signs = torch.cat([data.states, model.states]), torch.cat([-data.shares, model.shares])

    def moments(sources: Tensor, targets: Tensor, units: slice) -> tuple[Tensor, Tensor]:
        """The phases' difference in E[(source - centre)·(target - centre)], and in E[target]."""
        targets = (targets if centres is None else targets - centres[units]) * signs[:, None]
        pairs = (
            binary_product(sources.T.bool(), targets) if model.are_binary else sources.T @ targets
        )
        singles = targets.sum(dim=0)
        if centres is not None:
            pairs.addr_(centres[: len(pairs)], singles, alpha=-1)
        return pairs, singles

    hidden = torch.cat([data.hidden, model.hidden])
    pairs, hidden_bias = moments(states, hidden, slice(-n_hidden, None))
    visible, hidden_links, visible_links = machine.visible_of(states), None, None
    if machine.hidden_links is not None:
        hidden_links = (pairs[n_visible:] + pairs[n_visible:].T) / 2
    if machine.visible_links is not None:
        visible_links = moments(visible, visible, slice(n_visible))[0]
        if not machine.visible.is_binary:
            visible_links *= machine.visible.linkable(states.device)
    biases = signs @ visible, hidden_bias
    links = hidden_links, visible_links
    return Machine(pairs[:n_visible], *biases, *links, visible_sizes=machine.visible_sizes)
