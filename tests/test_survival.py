"""Runs that are killed, diverge, fill the disk or start together."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from commands import TABLE, results

import gencomp
from gencomp.api import read_checkpoint
from gencomp.families.rbm.model import RBM


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_fails_and_then_resumes_bit_identically(call, name):
    line = f"{TABLE} model=rbm model.epochs=120 trainer.accelerator=cpu hydra.run.dir="
    with subprocess.Popen([sys.executable, "-m", "gencomp.run", *f"{line}cut".split()]) as process:
        while not Path("cut/last.ckpt").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number := getattr(signal, name))
    assert process.returncode in (128 + number, -number) and not Path("cut/result.json").exists()
    for folder in ("cut", "whole"):
        call(f"run {line}{folder}")
    cut, whole = (gencomp.load(folder).state_dict() for folder in ("cut", "whole"))
    assert all(torch.equal(cut[key], whole[key]) for key in whole)
    assert results(".")[0]["curve"] == results(".")[1]["curve"]


def test_a_diverged_run_names_the_cause_and_keeps_its_checkpoint(call, monkeypatch):
    def spoil(model):
        if model.current_epoch == 2:
            model.weights[0, 0] = torch.nan

    monkeypatch.setattr(RBM, "on_train_epoch_start", spoil)
    call(f"run {TABLE} model=rbm hydra.run.dir=bad", error="lower the learning rate")
    assert (
        read_checkpoint(Path("bad/last.ckpt"))["state_dict"]["distribution.weights"]
        .isfinite()
        .all()
    )
    assert "not finite" in Path("bad/error.txt").read_text() and not results(".")


def test_a_disk_that_takes_no_more_is_named_and_loses_nothing(call):
    line = f"run {TABLE} model.n_components=4000 model.epochs=2 hydra.run.dir=full"
    call(line.replace("=full", "=roomy"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        call(line, error="File too large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path("full").glob("*.ckpt"))
    call(line)
    assert results(".")[0]["test"] == results(".")[1]["test"]
    assert not Path("full/error.txt").exists()


def test_parallel_jobs_share_one_split_and_outlive_a_failure(table, tmp_path, monkeypatch):
    monkeypatch.setenv("GENCOMP_CACHE", str(tmp_path / "cache"))
    line = f"{TABLE} launcher=joblib hydra.launcher.n_jobs=2 model=independent model.alpha=-1,1,2,3"
    done = subprocess.run([sys.executable, "-m", "gencomp.run", *line.split()], capture_output=True)
    assert done.returncode == 1 and b"Traceback" not in done.stderr
    assert len(results()) == 3 and len({result["data"]["fingerprint"] for result in results()}) == 1
    assert len(list(tmp_path.glob("cache/splits/*"))) == len(list(Path().glob("runs/*/error.txt")))


def test_the_slurm_preset_asks_for_a_gpu_and_requeues(call):
    shown = call("run launcher=slurm --cfg hydra --package hydra.launcher")
    assert all(own in shown for own in ("SlurmLauncher", "gres: gpu:1", "max_num_timeout: 20"))


def test_a_checkpoint_of_another_width_is_named(call, table):
    call(f"run {TABLE} hydra.run.dir=model")
    table.drop(columns="c").to_csv("narrow.csv", index=False)
    call("query run=model task=score input=narrow.csv output=a.csv", error="lacks the columns 'c'")
    checkpoint = torch.load("model/model.ckpt")
    checkpoint["state_dict"]["distribution.means"] = checkpoint["state_dict"]["distribution.means"][
        :, 1:
    ]
    torch.save(checkpoint, "model/model.ckpt")
    call("query run=model task=sample output=a.csv", error="does not fit its model")
