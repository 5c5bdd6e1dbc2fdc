import json

import numpy as np
import pytest
import torch

from gencomp import InputError
from gencomp.evaluation.folds import pooled
from gencomp.evaluation.ranking import Repeats, difference, rank
from gencomp.evaluation.stored import FinishedRun
from gencomp.partition.result import LogPartition
from gencomp.reporting.terminal import show_ranking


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


def test_ranking_leaves_out_the_untrusted(tmp_path, capsys):
    chosen = finished(tmp_path / "chosen", -5, [-9.0, -7.2])
    lucky = finished(tmp_path / "lucky", -6, [-1.0, 0.0], ess=0.5)
    flattered = finished(tmp_path / "flattered", 0, [0.0, 0.0], ess=0.01)
    ranking = rank({run.folder.name: Repeats([run]) for run in (flattered, chosen, lucky)})
    places = [(entry["model"], entry["rank"]) for entry in ranking]
    assert places == [("lucky", 1), ("chosen", 2), ("flattered", None)]
    assert ranking[1]["behind_best"] == pytest.approx({"mean": 7.6, "standard_error": 0.5})
    show_ranking(ranking)
    shown = capsys.readouterr().out
    assert "estimate, UNTRUSTED" in shown and "[bold]data" in shown
    with pytest.raises(InputError, match="different data"):
        rank({"": Repeats([chosen, finished(tmp_path / "other", 0, [0.0, 0.0], fingerprint="b")])})


def test_a_difference_includes_the_spread_of_seeds(tmp_path):
    first, second = (
        Repeats(finished(tmp_path / f"{name}{seed}", 0, [at + seed * step] * 2) for seed in (0, 1))
        for name, at, step in (("a", 10.0, 6), ("b", 0.0, 8))
    )
    assert rank({"b": second, "a": first})[1]["behind_best"] == {
        "mean": 9,
        "standard_error": pytest.approx(5),
    }


def test_folds_are_pooled_in_the_tables_order_with_a_wider_error(tmp_path):
    places = [np.array([4, 0]), np.array([1, 5]), np.array([3, 2])]

    def cross_validated(name, scores, ess=None):
        folds = [
            finished(tmp_path / f"{name}{at}", -at, scores[rows], ess if at == 1 else None)
            for at, rows in enumerate(places)
        ]
        return Repeats([pooled(finished(tmp_path / name, 0, [0.0]), folds, folds, places)])

    scores = np.array([-1.0, -2, -4, -8, -3, -6])
    first, second = cross_validated("a", np.zeros(6)), cross_validated("b", scores)
    assert list(second[0].scores) == list(scores) and second.mean("validation") == -1
    error = scores.std(ddof=1) / 6**0.5
    assert second[0].result["test"]["standard_error"] == pytest.approx(error)
    assert difference(first, second) == pytest.approx(
        {"mean": 4, "standard_error": error * 2.5**0.5}
    )
    assert second.trusted and not cross_validated("c", scores, ess=0.01).trusted


def test_the_best_of_many_equal_models_is_rarely_called_behind(tmp_path, generator):
    runs = {str(n): Repeats([finished(tmp_path / str(n), 0, [0.0])]) for n in range(9)}
    n_trials, n_misses = 400, 0
    for trial in torch.randn(n_trials, 9, 100, generator=generator).numpy():
        for (run,), scores in zip(runs.values(), trial, strict=True):
            run.scores, run.result["test"]["log_likelihood"] = scores, scores.mean()
        n_misses += not next(entry["tied"] for entry in rank(runs) if entry["model"] == "0")
    assert n_misses <= 0.025 * n_trials + 5 * (0.025 * n_trials) ** 0.5
