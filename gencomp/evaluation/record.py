"""Everything measured on a trained model, in the form of `result.json`."""

from typing import Any

from torch import Tensor

from gencomp.codes import Codes
from gencomp.data.splits import Splits
from gencomp.evaluation.completion import completion, error
from gencomp.models.base import Model

FORMAT = 1


def likelihood_record(model: Model[Any], data: Splits) -> tuple[dict[str, Any], Tensor]:
    """The record, and each test row's log-probability."""
    validation = model.likelihood(Codes(data.rows.validation))
    test = model.likelihood(Codes(data.rows.test))
    record = {
        "format": FORMAT,
        "model": model.family,
        "options": model.options.model_dump(),
        "data": {"name": data.name, "space": "binary", "fingerprint": data.fingerprint},
        "parameters": model.n_parameters,
        "validation": validation.record(),
        "test": test.record(),
        "log_z": test.log_z and test.log_z.record(),
    }
    return record, test.rows


def pixel_record(model: Model[Any], rows: Tensor, masks: dict[str, Tensor]) -> dict[str, Any]:
    return {
        "completion": {name: completion(model, rows, mask, name) for name, mask in masks.items()},
        "reconstruction": error(model.reconstruct, rows, None),
        "completion_rows": len(rows),
    }


def is_trusted(result: dict[str, Any]) -> bool:
    return result["log_z"] is None or bool(result["log_z"]["trusted"])
