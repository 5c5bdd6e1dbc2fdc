"""Everything measured on a trained model, in the form of `result.json`."""

import math
from typing import Any

from torch import Tensor

from gencomp.data.splits import Splits
from gencomp.evaluation.classification import classification
from gencomp.evaluation.completion import completion, discrete_variables, error
from gencomp.evaluation.latent_classes import class_record
from gencomp.evaluation.stored import FORMAT
from gencomp.models import capabilities
from gencomp.models.likelihood import Likelihood
from gencomp.models.model import Model
from gencomp.rows.batch import Batch

BLOCKS = 100  # of test rows; their means let a record be paired without the rows' own scores


def likelihood_record(model: Model[Any], data: Splits) -> tuple[dict[str, Any], Likelihood | None]:
    """The record, and the test rows' likelihood. Without those, it has the training rows'."""
    splits = {"validation": data.validation, "test": data.test}
    if not len(data.test):
        splits["training"] = data.train
    found = {name: model.likelihood(rows) for name, rows in splits.items() if len(rows)}
    if next(iter(found.values())).log_z != [*found.values()][-1].log_z:
        # Later rows contradicted log Z, so the earlier figure was too high.
        found = {name: model.likelihood(splits[name]) for name in found}
    if not all(math.isfinite(likelihood.mean) for likelihood in found.values()):
        raise FloatingPointError(f"{model.name} gives a row no finite log-probability.")
    test, log_z = found.get("test"), [*found.values()][-1].log_z
    record = {
        "format": FORMAT,
        "model": model.name,
        "options": model.options.model_dump(),
        "data": {"name": data.name, "space": data.schema.space, "fingerprint": data.fingerprint}
        | data.summary.record(),
        "parameters": model.n_parameters,
        "validation": None,
        "test": None,
        **{
            name: score.record() | _beside(model, splits[name], score)
            for name, score in found.items()
        },
        "log_z": log_z and log_z.record(),
    }
    if test and test.weights is None:
        blocks = test.rows.tensor_split(min(BLOCKS, len(test.rows)))
        record["test_blocks"] = [round(float(block.mean()), 4) for block in blocks]
    if model.can(capabilities.Profiles):
        classes = class_record(model, data.train)
        record |= {"classes": classes, "bic": classes["bic"]}
    if model.can(capabilities.Detailed):
        record |= model.require(capabilities.Detailed).details()
    if lacking := [ability.__doc__ for ability in capabilities.EVALUATED if not model.can(ability)]:
        record["cannot"] = lacking
    return record, test


def _beside(model: Model[Any], rows: Batch, likelihood: Likelihood) -> dict[str, Any]:
    """What a family reports beside a split's likelihood."""
    if model.can(capabilities.LowerBound) and not rows.has_gaps:
        bound = model.likelihood_bound(rows)
        return {"bound": bound.record() | {"gap": likelihood.mean - bound.mean}}
    if model.can(capabilities.Classes) and rows.labels is not None:
        return classification(model.predict_proba(rows), rows.labels, rows.weights)
    return {}


def error_record(model: Model[Any], rows: Batch, masks: dict[str, Tensor]) -> dict[str, Any]:
    record: dict[str, Any] = {"completion": {}, "reconstruction": None}
    if not (len(rows) and any(model.schema.sizes)):
        return record
    if model.can(capabilities.Marginals):
        errors = {name: completion(model, rows, mask, name) for name, mask in masks.items()}
        record |= {"completion": errors, "completion_rows": len(rows)}
    if model.can(capabilities.Reconstruction):
        record["reconstruction"] = error(
            model.reconstruct, rows, None, counted=discrete_variables(model)
        )
    return record
