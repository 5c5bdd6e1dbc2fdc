"""The images that pictures and reports are drawn from, as small arrays."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gencomp.evaluation.stored import COLUMNS, HIDDEN, WHITE
from gencomp.models import capabilities
from gencomp.models.model import Model
from gencomp.rows.batch import Batch

LINES, REPLICAS_SHOWN = 4, 3


def make_examples(
    model: Model[Any], rows: Batch, masks: dict[str, Tensor]
) -> dict[str, np.ndarray]:
    """Each array is (images, *image shape), from 0 to WHITE; `regions` numbers the leaf regions."""
    assert model.schema.image_shape is not None
    originals = rows[:COLUMNS]
    images = {"originals": originals.floats()}
    if model.can(capabilities.Reconstruction):
        images["reconstruction"] = model.reconstruct(originals)
    if model.can(capabilities.Sampling):
        images["samples"] = model.sample(COLUMNS * LINES, seed=model.seed)
    for name, mask in masks.items() if model.can(capabilities.Marginals) else ():
        shown = originals.hide(mask.expand(rows.shape)[:COLUMNS])
        images[f"observed-{name}"] = shown.floats()
        images[f"marginals-{name}"] = model.marginals(shown)
    if model.can(capabilities.Filters):
        images["filters"] = model.require(capabilities.Filters).filters()
    levels = {
        name: (means[: COLUMNS * LINES].cpu() * WHITE).round().nan_to_num(HIDDEN)
        for name, means in images.items()
    }
    if model.can(capabilities.LeafRegions):
        scopes = model.require(capabilities.LeafRegions).leaf_regions()
        levels["regions"] = _tilings(scopes, rows.shape[1])
    shape = model.schema.image_shape
    return {name: level.byte().view(-1, *shape).numpy() for name, level in levels.items()}


def _tilings(scopes: list[np.ndarray], n_variables: int) -> Tensor:
    """Leaf regions come replica by replica, and each replica's cover the image once."""
    tilings, covered, number = torch.zeros(REPLICAS_SHOWN, n_variables), 0, 0
    for scope in scopes:
        if covered < tilings.numel():
            number = number + 1 if covered % n_variables else 0
            tilings[covered // n_variables, scope] = number % HIDDEN
            covered += len(scope)
    return tilings[: covered // n_variables]
