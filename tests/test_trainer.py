"""Lightning's Trainer, kept from its own ways with flags, signals, Slurm and paths."""

import signal
from pathlib import Path

import pytest
import torch
from commands import TABLE, results
from lightning.pytorch import Trainer
from oracles import clustered_rows

import gencomp
from gencomp.families.rbm.model import RBM

MACHINE = f"run {TABLE} model=rbm model.epochs=4 model.n_hidden=3 trainer.accelerator=cpu"


def at_epoch(monkeypatch, epoch, act):
    monkeypatch.setattr(
        RBM, "on_train_epoch_start", lambda model: act() if model.current_epoch == epoch else None
    )


@pytest.mark.parametrize(
    "flag", ["precision=bf16-mixed", "logger=false", "strategy=ddp", "check_val_every_n_epoch=0"]
)
def test_a_flag_that_no_model_can_honour_is_refused_before_a_folder_exists(call, flag):
    call(f"run {TABLE} +trainer.{flag}", error=f"trainer.{flag.split('=')[0]}")
    assert not Path("runs").exists()


@pytest.mark.parametrize("flag", ["gradient_clip_val", "accumulate_grad_batches"])
def test_gradient_flags_are_refused_where_lightning_takes_no_step(call, flag):
    call(f"run {TABLE} +trainer.{flag}=2", error=f"trainer.{flag} does not apply to the mixture")


def test_an_interval_longer_than_an_epoch_is_refused(call):
    call(f"run {TABLE} +trainer.val_check_interval=999", error="training batches (1).")


def test_your_own_trainer_is_held_to_the_same():
    trainer = Trainer(precision=64, accelerator="cpu", logger=False, enable_checkpointing=False)
    with pytest.raises(gencomp.InputError, match="precision"):
        trainer.fit(gencomp.Mixture(), torch.utils.data.DataLoader(clustered_rows(20, 4)))


def test_sigterm_is_left_to_a_process_that_handles_it(call, monkeypatch):
    seen = []
    before = signal.signal(signal.SIGTERM, lambda *_: seen.append("bypassed"))  # as submitit does
    at_epoch(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    try:
        call(MACHINE)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert seen == ["bypassed"] and len(results()[0]["curve"]) == 4


def test_sigterm_otherwise_ends_a_fit_with_its_own_status(monkeypatch):
    at_epoch(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as stopped:
        gencomp.fit(RBM(epochs=4, n_hidden=3), clustered_rows(20, 4), recipe="quick")
    assert stopped.value.code == 128 + signal.SIGTERM


def test_another_project_s_slurm_checkpoint_is_not_loaded(call, monkeypatch):
    torch.save({"state_dict": {}}, "hpc_ckpt_1.ckpt")
    for name, value in {"NTASKS": "1", "JOB_ID": "7", "JOB_NAME": "job"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    call(f"run {TABLE} model=independent")
    assert len(results()) == 1


def test_a_run_resumes_in_a_folder_that_starts_with_http(call, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        at_epoch(patch, 2, lambda: 1 / 0)
        call(f"{MACHINE} runs=http_runs")
    at_epoch(monkeypatch, 0, lambda: pytest.fail("It started again."))
    call(f"{MACHINE} runs=http_runs")
    assert len(results("http_runs")[0]["curve"]) == 4
