"""The real client: what it wrote offline, and what it sent to a stand-in server."""

import json
import os
import sys
from pathlib import Path

import psutil
import pytest
import wandb
from commands import TABLE, results
from wandb.proto.wandb_internal_pb2 import Record
from wandb_server import KEY, Server

from gencomp.families.rbm.model import RBM

OFFLINE = f"{TABLE} logger=wandb logger.mode=offline data.image_shape=[2,3]"
ONLINE = f"run {TABLE} logger=wandb model=rbm model.n_hidden=3 model.epochs=4"
BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """The client knows of no other server, and of no account of the user's."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.setenv("WANDB_SILENT", "true")
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        yield server
        wandb.teardown()  # it keeps its settings
        server.shutdown()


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
        assert tables["curve"]["data"] == result["curve"]
        assert "reverse from data" in [row[0] for row in tables["annealing"]["data"]]
        assert result["test"]["log_likelihood"] in tables["comparison"]["data"][0]


def test_a_comparison_logs_its_ranking(call, server):
    call(f"compare {OFFLINE} models=[independent,mixture] budget=21")
    (folder,) = (path for path in Path("runs").glob("comparison-*") if path.is_dir())
    rows = logged(folder)[2]["ranking"]["data"]
    assert [row[:2] for row in rows] == [[1, "mixture"], [2, "independent"]]
    assert not server.asked


def test_a_preempted_job_continues_its_run_and_the_next_job_has_another(call, server, monkeypatch):
    def preempt(model):
        """Slurm sends SIGTERM to the client's helper too, and later submitit exits."""
        if model.current_epoch in (1, 2):
            (helper,) = (own for own in psutil.Process().children() if own.name() == "wandb-core")
            wandb.run.status()  # returns once the helper has taken all that was logged
            helper.terminate()
            helper.wait(30)
        if model.current_epoch == 2:
            sys.exit(-1)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="-1"):
        patch.setattr("gencomp.callbacks.resume.SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(RBM, "on_train_epoch_start", preempt)
        call(ONLINE)
    call(ONLINE)
    ((name, run),), (result,) = server.runs.items(), results()
    curve = server.curve(name, "validation/log_likelihood")
    assert [[epoch, round(score, 3)] for epoch, score in curve] == result["curve"]
    assert len(curve) == 4 and run["exits"][-1] == 0
    call(f"{ONLINE} evaluation.rows=5")
    assert len(server.runs) == 2


def test_a_missing_key_gets_one_line(call, server, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in call(ONLINE, error="W&B did not start")
    assert not server.asked


def test_a_refused_run_is_asked_for_once(call, server):
    server.refuses_runs = True
    assert "permission denied" in call(ONLINE, error="W&B did not start")
    assert server.asked["UpsertBucket"] == 1
