"""Everything measured on a trained model, in the form of `result.json`."""

import math
from typing import Any

from torch import Tensor

from gencomp.data.splits import Splits
from gencomp.evaluation.classification import classification
from gencomp.evaluation.completion import completion, error
from gencomp.evaluation.stored import FORMAT
from gencomp.models import capabilities
from gencomp.models.likelihood import Likelihood
from gencomp.models.model import Model
from gencomp.rows.batch import Batch

BLOCKS = 100  # of test rows; their means let a record be paired without the rows' own scores


def likelihood_record(model: Model[Any], data: Splits) -> tuple[dict[str, Any], Tensor]:
    """The record, and each test row's log-probability."""
    validation, test = (model.likelihood(rows) for rows in (data.validation, data.test))
    if not (math.isfinite(validation.mean) and math.isfinite(test.mean)):
        raise FloatingPointError(f"{model.name} gives a held-out row no finite log-probability.")
    blocks = test.rows.tensor_split(min(BLOCKS, len(test.rows)))
    record = {
        "format": FORMAT,
        "model": model.name,
        "options": model.options.model_dump(),
        "data": {"name": data.name, "space": data.schema.space, "fingerprint": data.fingerprint}
        | data.summary.record(),
        "parameters": model.n_parameters,
        "validation": validation.record() | _beside(model, data.validation, validation),
        "test": test.record() | _beside(model, data.test, test),
        "log_z": test.log_z and test.log_z.record(),
        "test_blocks": [round(float(block.mean()), 4) for block in blocks],
    }
    if model.can(capabilities.FreeParameters):
        record["bic"] = model.bic(data.train)
    if model.can(capabilities.Detailed):
        record |= model.require(capabilities.Detailed).details()
    if lacking := [ability.__doc__ for ability in capabilities.EVALUATED if not model.can(ability)]:
        record["cannot"] = lacking
    return record, test.rows


def _beside(model: Model[Any], rows: Batch, likelihood: Likelihood) -> dict[str, Any]:
    """What a family reports beside a split's likelihood."""
    if model.can(capabilities.LowerBound) and not rows.has_gaps:
        bound = model.likelihood_bound(rows)
        return {"bound": bound.record() | {"gap": likelihood.mean - bound.mean}}
    if model.can(capabilities.Classes) and rows.labels is not None:
        return classification(model.predict_proba(rows), rows.labels)
    return {}


def error_record(model: Model[Any], rows: Batch, masks: dict[str, Tensor]) -> dict[str, Any]:
    record: dict[str, Any] = {"completion": {}, "reconstruction": None}
    if not model.schema.is_binary:  # a share of wrong bits says nothing of other values
        return record
    if model.can(capabilities.Marginals):
        errors = {name: completion(model, rows, mask, name) for name, mask in masks.items()}
        record |= {"completion": errors, "completion_rows": len(rows)}
    if model.can(capabilities.Reconstruction):
        record["reconstruction"] = error(model.reconstruct, rows, None)
    return record
