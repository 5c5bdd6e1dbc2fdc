"""The numbers of a binary circuit that was built by hand."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from gencomp.circuits.layout import Layout
from gencomp.circuits.leaves import LOG2_E, LOGIT_LIMIT
from gencomp.circuits.parameters import Parametrisation, Table
from gencomp.circuits.regions import Leaves, Region, children_first
from gencomp.common.settings import InputError


def write_values(root: Region, layout: Layout, leaf_logits: Tensor, sum_logits: Tensor) -> None:
    for region, at in zip(children_first(root), layout.table_starts, strict=True):
        given = region.probabilities if isinstance(region, Leaves) else region.weights
        if given is None:
            continue
        values = torch.as_tensor(given, dtype=torch.float64).flatten()
        if len(values) != region.n_parameters or not ((values >= 0) & (values <= 1)).all():
            raise InputError(
                f"This region takes {region.n_parameters} numbers from 0 to 1, not {given}."
            )
        if isinstance(region, Leaves):
            leaf_logits[at // 2 :][: len(values)] = values.logit()
        elif (values.view(region.width, -1).sum(dim=1) - 1).abs().max() > 1e-6:
            raise InputError(f"The weights of each sum must add up to 1: {given}.")
        else:
            sum_logits[at - layout.n_leaf_entries :][: len(values)] = values.log()


def extreme_table(
    parametrisation: Parametrisation, leaf_logits: Tensor, sum_logits: Tensor
) -> Table | None:
    """The table in float64 with nothing clamped, if any probability is all but 0 or 1."""
    weights = [sums.double().softmax(dim=1).flatten() for sums in parametrisation.sums(sum_logits)]
    logits = torch.stack([-leaf_logits, leaf_logits], dim=1).flatten().double()
    entries = torch.cat([logits.sigmoid(), *weights])
    if entries.min() > math.exp(-LOGIT_LIMIT):
        return None
    return Table(entries, logsigmoid(logits) * LOG2_E)
