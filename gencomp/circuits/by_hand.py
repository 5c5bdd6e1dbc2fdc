"""The numbers of a binary circuit that was built by hand."""

import torch
from torch import Tensor

from gencomp.circuits.layout import Layout
from gencomp.circuits.regions import Leaves, Region, children_first
from gencomp.settings import InputError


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
            leaf_logits[at // 2 :][: len(values)] = values.logit(eps=1e-12)
        elif (values.view(region.width, -1).sum(dim=1) - 1).abs().max() > 1e-6:
            raise InputError(f"The weights of each sum must add up to 1: {given}.")
        else:
            sum_logits[at - layout.n_leaf_entries :][: len(values)] = values.clamp(min=1e-30).log()
