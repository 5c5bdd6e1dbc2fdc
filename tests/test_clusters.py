"""What a cluster's job meets: limits on memory, odd file systems, and a task's rank."""

import errno
import fcntl
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import TABLE, results
from filelock import SoftFileLease
from lightning.pytorch.utilities import rank_zero_only

import gencomp
from gencomp import InputError
from gencomp.common import memory
from gencomp.data.cache import split_order
from gencomp.jobs import folder

RUN = f"run {TABLE} model=independent hydra.run.dir=mine"
GB = 10**9
VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
VERSION_2 = ("memory.max", "memory.current", "inactive_file")


@pytest.mark.parametrize(
    ("line", "limited", "names"),
    [
        ("0::/job/step", "job", VERSION_2),
        ("4:memory:/job/step", "memory/job", VERSION_1),
        ("4:memory:/docker/unseen", "memory", VERSION_1),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_memory_is_what_the_job_s_cgroup_leaves(line, limited, names, tmp_path, monkeypatch):
    (group := tmp_path / limited).joinpath("step").mkdir(parents=True)
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    (group / "step" / names[0]).write_text("max\n")
    (group / names[0]).write_text(f"{GB}\n")
    (group / names[1]).write_text(f"{9 * GB // 10}\n")
    (group / "memory.stat").write_text(f"anon 5\n{names[2]} {GB // 10}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    memory.require_memory(0.19 * GB, "This")
    with pytest.raises(InputError, match=r"0\.2 GB is free within this job's limit"):
        memory.require_memory(0.21 * GB, "This")


def test_on_a_gpu_it_is_what_the_card_and_torch_s_cache_have(monkeypatch):
    facts = {"mem_get_info": (GB, 16 * GB), "memory_reserved": 3 * GB, "memory_allocated": 2 * GB}
    for name, fact in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, fact=fact: fact)
    memory.require_memory(1.9 * GB, "This", torch.device("cuda"))
    with pytest.raises(InputError, match=r"2\.0 GB is free on the GPU"):
        memory.require_memory(2.1 * GB, "This", torch.device("cuda"))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (f"{RUN} evaluation.effort=1e9", "evaluation.effort"),
        ("query run=mine task=sample output=a.csv effort=1e9", "effort"),
        (f"{RUN} ais.chains=100000 ais.repeats=100000", "lower chains or repeats"),
        (f"{RUN} ais.steps=1e12", "lower steps"),
        (f"{RUN} ais.steps=1000 ais.sweeps=1e9", "lower steps, sweeps or chains"),
        (f"{RUN} ais.max_sweeps=1e15", "lower max_sweeps"),
    ],
)
def test_absurd_budgets_are_refused_before_any_work(call, line, error):
    call(line, error=error)
    assert not list(Path().glob("mine/*"))


def test_absurd_budgets_are_refused_from_python():
    model = gencomp.fit(gencomp.RBM(n_hidden=2, epochs=1), torch.eye(4), recipe="quick")
    with pytest.raises(InputError, match="at most 10,000"):
        model.effort = 1e9
    with pytest.raises(InputError, match="lower steps"):
        gencomp.log_partition(model, steps=10**9)


@pytest.fixture
def without_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(folder, "LEASE_SECONDS", 0.2)


def test_without_flock_a_lock_left_on_another_node_is_reclaimed(call, without_flock):
    dying = (
        "import os, socket; socket.gethostname = lambda: 'other-node'; import filelock;"
        "lease = filelock.SoftFileLease('mine/.lease', lease_duration=0.2);"
        "lease.acquire(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", dying], check=True)
    assert "other-node" in Path("mine/.lease").read_text()
    assert "Waiting to see" in call(RUN) and len(results(".")) == 1


def test_without_flock_a_living_job_keeps_its_folder(call, without_flock, monkeypatch):
    monkeypatch.setattr(folder, "LEASE_SECONDS", 1.0)
    with SoftFileLease("mine/.lease", lease_duration=1.0, heartbeat_interval=0.02):
        call(RUN, error="Another process")


def test_a_task_of_any_rank_writes_its_logs(call, monkeypatch):
    monkeypatch.setattr(rank_zero_only, "rank", 3)  # which Lightning reads from SLURM_PROCID
    call(RUN)
    (path,) = Path("mine/logs").rglob("metrics.csv")
    assert "result/test/log_likelihood" in path.read_text() and rank_zero_only.rank == 3


def test_a_cache_that_cannot_be_written_gives_the_same_split(tmp_path, monkeypatch):
    expected = split_order(50, 3)
    (tmp_path / "file").touch()  # even root can make no folder under a file
    monkeypatch.setenv("GENCOMP_CACHE", str(tmp_path / "file" / "cache"))
    assert torch.equal(split_order(50, 3), expected)
