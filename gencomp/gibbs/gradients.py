"""The likelihood gradient of a machine, from rows of data and from samples of the model."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.gibbs.machine import Machine
from gencomp.simd.products import binary_product


class Phase(NamedTuple):
    states: Tensor  # (rows, state width)
    hidden: Tensor  # (rows, hidden): probabilities, given the rest of the state or by mean field


def loss_gradient(machine: Machine, data: Phase, model: Phase, centres: Tensor) -> Machine:
    """∇ of -log p for the energy -(v-μ)·W·(h-ν) - a·v - b·h: E_model - E_data, each phase a mean.

    `centres` is μ, then ν, and links are centred alike. Zero centres give the plain gradient.
    Centres at the data's means free the weights from learning what the biases can (Montavon and
    Müller 2012).
    """
    n_visible, n_hidden = machine.weights.shape
    states, n_data = torch.cat([data.states, model.states]), len(data.states)

    def moments(sources: Tensor, targets: Tensor, target_centres: Tensor) -> tuple[Tensor, Tensor]:
        """The phases' difference in E[(source - centre)·(target - centre)], and in E[target]."""
        targets = targets - target_centres
        targets[:n_data] *= -1 / n_data
        targets[n_data:] *= 1 / (len(targets) - n_data)
        # A last source that is always on gives the sums that centring and the biases need.
        sums = binary_product(pad(sources.bool(), (0, 1), value=True).T, targets)
        return sums[:-1].addr_(centres[: len(sums) - 1], sums[-1], alpha=-1), sums[-1]

    pairs, hidden_bias = moments(
        states, torch.cat([data.hidden, model.hidden]), centres[-n_hidden:]
    )
    visible, hidden_links, visible_links = machine.visible_of(states), None, None
    if machine.hidden_links is not None:
        hidden_links = (pairs[n_visible:] + pairs[n_visible:].T) / 2
    if machine.visible_links is not None:
        visible_links = moments(visible, visible, centres[:n_visible])[0]
    visible_bias = visible[n_data:].mean(dim=0) - visible[:n_data].mean(dim=0)
    return Machine(pairs[:n_visible], visible_bias, hidden_bias, hidden_links, visible_links)
