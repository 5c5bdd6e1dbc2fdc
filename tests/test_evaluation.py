import json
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
from gencomp.evaluation.ranking import Repeats, rank, select
from gencomp.evaluation.stored import FinishedRun
from gencomp.partition.result import LogPartition
from gencomp.reporting.terminal import show_ranking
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


def finished(folder, validation, scores, ess=None, fingerprint="a"):
    def part(mean):
        return {
            "log_likelihood": mean,
            "standard_error": 0.1,
            "kind": "estimate" if ess else "exact",
        }

    folder.mkdir()
    np.save(folder / "test_scores.npy", np.array(scores))
    result = {
        "format": 1,
        "options": {},
        "seed": 0,
        "seconds": {},
        "model": folder.name,
        "parameters": 1,
        "data": {"name": "[bold]data", "space": "binary", "fingerprint": fingerprint},
        "validation": part(validation),
        "test": part(np.mean(scores)),
        "log_z": ess and LogPartition(0, 0.3, ess, "ais", reverse={"data": 0}).record(),
    }
    (folder / "result.json").write_text(json.dumps(result))
    return FinishedRun(folder)


def test_selection_ignores_test_and_ranking_leaves_out_the_untrusted(tmp_path, capsys):
    chosen = finished(tmp_path / "chosen", -5, [-9.0, -7.2])
    lucky = finished(tmp_path / "lucky", -6, [-1.0, 0.0], ess=0.5)
    flattered = finished(tmp_path / "flattered", 0, [0.0, 0.0], ess=0.01)
    assert select([lucky, chosen, flattered]) is chosen
    ranking = rank([Repeats([run]) for run in (flattered, chosen, lucky)])
    places = [(entry["result"]["model"], entry["rank"]) for entry in ranking]
    assert places == [("lucky", 1), ("chosen", 2), ("flattered", None)]
    assert ranking[1]["behind_best"] == pytest.approx({"mean": 7.6, "standard_error": 0.5})
    show_ranking(ranking)
    shown = capsys.readouterr().out
    assert "estimate, UNTRUSTED" in shown and "[bold]data" in shown
    with pytest.raises(InputError, match="different data"):
        rank([Repeats([chosen, finished(tmp_path / "other", 0, [0.0, 0.0], fingerprint="b")])])


def test_a_difference_includes_the_spread_of_seeds(tmp_path):
    first, second = (
        Repeats(finished(tmp_path / f"{name}{seed}", 0, [at + seed * step] * 2) for seed in (0, 1))
        for name, at, step in (("a", 10.0, 6), ("b", 0.0, 8))
    )
    assert rank([second, first])[1]["behind_best"] == {
        "mean": 9,
        "standard_error": pytest.approx(5),
    }
