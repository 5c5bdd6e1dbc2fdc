"""The images that pictures and reports are drawn from, as small arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gencomp.evaluation.stored import COLUMNS, HIDDEN, WHITE
from gencomp.models.base import Model
from gencomp.models.energy import EnergyModel
from gencomp.models.mixture import Mixture
from gencomp.models.replicated import Replicated
from gencomp.rows.batch import Batch

LINES, REPLICAS_SHOWN = 4, 3


def make_examples(
    model: Model[Any], rows: Batch, masks: dict[str, Tensor]
) -> dict[str, np.ndarray]:
    """Each array is (images, *image shape), from 0 to WHITE; `regions` numbers the leaf regions."""
    assert model.schema.image_shape is not None
    originals = rows[:COLUMNS]
    images = {
        "originals": originals.floats(),
        "reconstruction": model.reconstruct(originals),
        "samples": model.sample(COLUMNS * LINES, seed=model.seed),
    }
    for name, mask in masks.items():
        shown = originals.hide(mask.expand(rows.shape)[:COLUMNS])
        images[f"observed-{name}"] = shown.floats()
        images[f"marginals-{name}"] = model.marginals(shown)
    if isinstance(model, Mixture):  # the largest components
        images["filters"] = model.means[model.log_weights.argsort(descending=True)]
    if isinstance(model, EnergyModel):  # of the hidden units with the strongest weights
        weights = model.weights.T[model.weights.norm(dim=0).argsort(descending=True)]
        images["filters"] = 0.5 + 0.5 * weights / weights.abs().amax(dim=1, keepdim=True).clamp(
            1e-9
        )
    levels = {
        name: (own[: COLUMNS * LINES].cpu() * WHITE).round().nan_to_num(HIDDEN)
        for name, own in images.items()
    }
    if isinstance(model, Replicated):
        levels["regions"] = _leaf_regions(model)
    return {
        name: own.byte().view(-1, *model.schema.image_shape).numpy() for name, own in levels.items()
    }


def _leaf_regions(model: Replicated[Any]) -> Tensor:
    scopes = model.layout.leaf_scopes()
    each = len(scopes) // model.options.n_replicas
    regions = torch.zeros(min(REPLICAS_SHOWN, model.options.n_replicas), model.n_variables)
    for number, scope in enumerate(scopes[: each * len(regions)]):
        regions[number // each, scope] = number % each % HIDDEN
    return regions
