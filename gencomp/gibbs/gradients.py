"""The likelihood gradient of an RBM, from rows of data and from samples of the model."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.gibbs.machine import Machine
from gencomp.gibbs.sampler import make_sampler


class Phase(NamedTuple):
    visible: Tensor  # (rows, visible)
    hidden: Tensor  # (rows, hidden), probabilities given `visible`


def loss_gradient(
    data: Phase, model: Phase, visible_centre: Tensor, hidden_centre: Tensor
) -> Machine:
    """∇ of -log p for the energy -(v-μ)·W·(h-ν) - a·v - b·h: E_model - E_data, each phase a mean.

    Zero centres give the plain gradient. Centres at the data's means free the weights from
    learning what the biases can (Montavon and Müller 2012).
    """
    visible = torch.cat([data.visible, model.visible])
    hidden = torch.cat(
        [
            (phase.hidden - hidden_centre).mul_(sign / len(phase.hidden))
            for sign, phase in ((-1, data), (1, model))
        ]
    )
    # A last visible unit that is always on gives the sums that centring and the biases need.
    sums = _binary_product(pad(visible.bool(), (0, 1), value=True).T, hidden)
    weights = sums[:-1].addr_(visible_centre, sums[-1], alpha=-1)
    return Machine(weights, model.visible.mean(dim=0) - data.visible.mean(dim=0), sums[-1])


def _binary_product(states: Tensor, matrix: Tensor) -> Tensor:
    """states @ matrix. It is a machine's hidden field, which the sampler sums faster than BLAS."""
    machine = Machine(matrix, matrix.new_zeros(len(matrix)), matrix.new_zeros(matrix.shape[1]))
    return make_sampler(machine).run(states, torch.Generator(), sweeps=0).hidden_field
