"""Everything measured on a trained model, in the form of `result.json`."""

from typing import Any

from torch import Tensor

from gencomp.data.splits import Splits
from gencomp.evaluation.classification import classification
from gencomp.evaluation.completion import completion, error
from gencomp.evaluation.stored import FORMAT
from gencomp.models.base import Model
from gencomp.models.bm import BM
from gencomp.models.classifier import RATClassifier
from gencomp.models.likelihood import Likelihood
from gencomp.models.mixture import Mixture
from gencomp.rows.batch import Batch

BLOCKS = 100  # of test rows; their means let a record be paired without the rows' own scores


def likelihood_record(model: Model[Any], data: Splits) -> tuple[dict[str, Any], Tensor]:
    """The record, and each test row's log-probability."""
    validation, test = (model.likelihood(rows) for rows in (data.validation, data.test))
    blocks = test.rows.tensor_split(min(BLOCKS, len(test.rows)))
    record = {
        "format": FORMAT,
        "model": model.family,
        "options": model.options.model_dump(),
        "data": {"name": data.name, "space": data.schema.space, "fingerprint": data.fingerprint}
        | data.summary.record(),
        "parameters": model.n_parameters,
        "validation": validation.record() | _beside(model, data.validation, validation),
        "test": test.record() | _beside(model, data.test, test),
        "log_z": test.log_z and test.log_z.record(),
        "test_blocks": [round(float(block.mean()), 4) for block in blocks],
    }
    if isinstance(model, Mixture):
        record["bic"] = model.bic(data.train)
    return record | model.details(), test.rows


def _beside(model: Model[Any], rows: Batch, likelihood: Likelihood) -> dict[str, Any]:
    """What a family reports beside a split's likelihood."""
    if isinstance(model, BM) and not rows.has_gaps:
        bound = model.likelihood_bound(rows)
        return {"bound": bound.record() | {"gap": likelihood.mean - bound.mean}}
    if isinstance(model, RATClassifier) and rows.labels is not None:
        return classification(model.predict_proba(rows), rows.labels)
    return {}


def pixel_record(model: Model[Any], rows: Batch, masks: dict[str, Tensor]) -> dict[str, Any]:
    if not model.schema.is_binary:  # a share of wrong bits says nothing of other values
        return {"completion": {}, "reconstruction": None}
    return {
        "completion": {name: completion(model, rows, mask, name) for name, mask in masks.items()},
        "reconstruction": error(model.reconstruct, rows, None),
        "completion_rows": len(rows),
    }
