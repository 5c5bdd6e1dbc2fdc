from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import batch

import gencomp
from gencomp import InputError
from gencomp.data.splits import Parts, Splits
from gencomp.evaluation.completion import completion, error
from gencomp.evaluation.masks import make_masks
from gencomp.evaluation.options import EvaluationOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

TABLE = Parts(*[Batch(torch.zeros(500, 8, dtype=torch.uint8))] * 3, Schema.of_sizes([2] * 8))
IMAGES = TABLE._replace(schema=replace(TABLE.schema, image_shape=(2, 4)))


def masks(*names, rows=IMAGES, **options):
    return make_masks(Splits(rows), EvaluationOptions(masks=list(names) or None, **options))


def test_masks(tmp_path):
    found = masks("left", "right", "top", "bottom", "random", hidden_share=0.25)
    assert found["left"].tolist() == [1, 1, 0, 0] * 2 == (~found["right"]).tolist()
    assert found["top"].tolist() == [1] * 4 + [0] * 4 == (~found["bottom"]).tolist()
    assert float(found["random"].float().mean()) == pytest.approx(0.25, abs=0.04)
    assert torch.equal(masks("random")["random"], masks("random")["random"])
    assert list(masks()) == ["left", "bottom"]
    assert list(masks(rows=TABLE)) == ["random"]
    np.save(tmp_path / "corner.npy", np.eye(2, 4))
    assert masks(str(tmp_path / "corner.npy"))["corner"].tolist() == [1, 0, 0, 0, 0, 1, 0, 0]
    np.save(tmp_path / "small.npy", np.eye(2))
    with pytest.raises(InputError, match="needs 8 values"):
        masks(str(tmp_path / "small.npy"))


def test_errors_count_only_hidden_values_that_the_data_has():
    model = gencomp.fit(gencomp.Independent(), torch.ones(5, 3))
    rows = batch(torch.tensor([[0, 1, 0], [1, torch.nan, 0]]))
    record = completion(model, rows, torch.tensor([True, True, False]), "first two")
    assert record["marginals"] == pytest.approx(100 / 3)
    assert error(model.reconstruct, rows, None) == pytest.approx(60)
    assert error(model.marginals, rows, torch.zeros(3, dtype=torch.bool)) is None
