"""What MADE takes from the training rows before any update: its order, links and start."""

import torch
from torch import Tensor

from gencomp.common.chunks import chunks, spread
from gencomp.families.autoregressive.made import Made
from gencomp.families.autoregressive.options import Order
from gencomp.rows.batch import Batch

MOST_ROWS = 20_000  # that dependence is measured on


def initialise(made: Made, rows: Batch, order: Order, generator: torch.Generator) -> None:
    shares = _shares(made, rows)
    made.means.copy_(shares[made.variables, made.codes])
    is_binary = torch.tensor(made.sizes)[made.variables] == 2
    made.bias.copy_(made.means.logit().where(is_binary, made.means.log()))

    n_direct = len(made.direct_weights)
    if order == "entropy":
        made.order.copy_(torch.special.entr(shares).sum(dim=1).argsort(stable=True))
    elif order == "random":
        made.order.copy_(torch.randperm(len(shares), generator=generator))
    if order == "dependence" or n_direct:
        strengths = _dependence(made, spread(rows, MOST_ROWS), is_binary)
        if order == "dependence":
            made.order.copy_(_spanning_order(strengths))
        steps, variables = made.steps, made.variables
        scores = strengths[variables][:, variables].masked_fill_(
            steps[:, None] >= steps, -torch.inf
        )
        strongest = scores.flatten().argsort(descending=True, stable=True)[:n_direct]
        made.direct_places.copy_(strongest.sort().values)

    scales = torch.where(made.reads, 0.5 * made.degrees[:, None] ** -0.5, 0.01)
    made.hidden_weights.copy_(scales * torch.randn(scales.shape, generator=generator))


def _shares(made: Made, rows: Batch) -> Tensor:
    """(variables, values): of each variable's observed values, with add-one smoothing."""
    counts = (torch.arange(max(made.sizes)) < torch.tensor(made.sizes)[:, None]).double()
    for chunk in chunks(rows):
        counts.scatter_add_(1, chunk.values.T.long(), (~chunk.missing).T.double())
    return (counts / counts.sum(dim=1, keepdim=True)).float()


def _dependence(made: Made, rows: Batch, is_binary: Tensor) -> Tensor:
    """(variables, variables): Pearson's χ² of each pair, less its mean under independence.

    A gap counts as the variable's mean.
    """
    means, width, n_variables = made.means, len(made.means), len(made.sizes)
    scales = (means * (1 - means)).where(is_binary, means).rsqrt()
    products = torch.zeros(width, width)
    for chunk in chunks(rows, width):
        standard = (made.encode(chunk.values) - means) * scales * ~chunk.missing[:, made.variables]
        products.addmm_(standard.T, standard)
    squares = products.diagonal() / len(rows)
    excess = products.square() / len(rows) - squares[:, None] * squares
    by_variable = torch.zeros(n_variables, width).index_add_(0, made.variables, excess)
    pairs = torch.zeros(n_variables, n_variables).index_add_(1, made.variables, by_variable)
    return pairs.fill_diagonal_(0)


def _spanning_order(strengths: Tensor) -> Tensor:
    """As Prim's algorithm grows the maximum spanning tree, from the most dependent variable."""
    order = [int(strengths.sum(dim=1).argmax())]
    pull = strengths[order[0]].clone()
    while len(order) < len(strengths):
        pull[order] = -torch.inf
        order.append(int(pull.argmax()))
        pull = torch.maximum(pull, strengths[order[-1]])
    return torch.tensor(order)
