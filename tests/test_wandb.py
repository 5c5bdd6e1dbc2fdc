"""The real client, offline, and what it wrote."""

import json
from pathlib import Path

import pytest
from commands import TABLE, results
from wandb.proto.wandb_internal_pb2 import Record

OFFLINE = f"{TABLE} logger=wandb logger.mode=offline data.image_shape=[2,3]"
BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def private_wandb(monkeypatch, tmp_path):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


def records(path):
    """A run's log is in LevelDB's format: a record ends with a piece of type 1 or 4."""
    data, at, pieces = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + HEADER : at + HEADER + size], at + HEADER + size
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def logged(folder):
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    written, history = list(records(path)), {}
    for item in (item for record in written for item in record.history.item):
        history.setdefault(item.key or item.nested_key[0], []).append(json.loads(item.value_json))
    tables = {
        p.name.split("_")[0]: json.loads(p.read_text()) for p in path.parent.rglob("*.table.json")
    }
    return next(record.run for record in written if record.HasField("run")), history, tables


def test_a_sweep_is_a_group_with_one_whole_run_a_job(call):
    call(f"run -m {OFFLINE} model=rbm model.epochs=3 ais.steps=50 seed=0,1")
    logs = [logged(path.parent) for path in sorted(Path("runs").glob("*/result.json"))]
    assert (
        logs[0][0].run_group == logs[1][0].run_group != ""
        and logs[0][0].run_id != logs[1][0].run_id
    )
    for (run, history, tables), result in zip(logs, results(), strict=True):
        config = {item.key: json.loads(item.value_json) for item in run.config.update}
        assert (config["seed"], config["model"]["epochs"]) == (result["seed"], 3)
        assert len(history["validation/log_likelihood"]) == 3 and "pictures/samples" in history
        assert history["result/test/log_likelihood"] == [result["test"]["log_likelihood"]]
        assert history["result/log_z/ess"] == [result["log_z"]["ess"]]
        assert "reverse from data" in [row[0] for row in tables["annealing"]["data"]]
        assert result["test"]["log_likelihood"] in tables["comparison"]["data"][0]


def test_a_comparison_logs_its_ranking(call):
    call(f"compare {OFFLINE} models=[independent,mixture] budget=21")
    (folder,) = (path for path in Path("runs").glob("comparison-*") if path.is_dir())
    rows = logged(folder)[2]["ranking"]["data"]
    assert [row[:2] for row in rows] == [[1, "mixture"], [2, "independent"]]
