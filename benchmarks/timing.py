"""What the benchmarks share. Clocks wait for the device, and for other threads to go idle."""

import statistics
import time

import torch
from lightning.pytorch import Callback

from gencomp.models.training import train

CPU_TIME = False  # the clock counts all threads' work, so a busy machine hardly moves it


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.process_time() if CPU_TIME else time.perf_counter()


def once(work, *arguments, **options):
    started = now()
    work(*arguments, **options)
    return now() - started


def made_up(n_rows, n_variables, density=0.4, n_prototypes=20):
    """Rows around some prototypes, and each row's prototype."""
    generator = torch.Generator().manual_seed(0)
    prototypes = (torch.rand(n_prototypes, n_variables, generator=generator) < density).float()
    labels = torch.randint(n_prototypes, (n_rows,), generator=generator)
    return torch.bernoulli(0.8 * prototypes[labels] + 0.2 * density, generator=generator), labels


def median_seconds(work, repeats=5, warm_ups=1):
    time.sleep(0.2)
    seconds = [once(work) for _ in range(warm_ups + repeats)]
    return statistics.median(seconds[warm_ups:])


class EpochClock(Callback):
    def __init__(self):
        self.marks = []

    def on_train_epoch_start(self, *_):
        self.marks.append(now())

    on_train_end = on_train_epoch_start


def epoch_seconds(model, data, accelerator="cpu", epochs=3, warm_ups=1):
    """The median epoch of a prepared model inside Lightning, without validation."""
    flags = {"limit_val_batches": 0, "enable_progress_bar": False, "accelerator": accelerator}
    train(model, data, max_epochs=warm_ups + epochs, callbacks=[clock := EpochClock()], **flags)
    return float(torch.tensor(clock.marks, dtype=torch.float64).diff()[warm_ups:].median())


def rbms_sweeps(peer, states, n):
    chains = {"visible": states, "weights": torch.ones_like(states[:, 0])}
    return peer.sample_state(chains=chains, n_steps=n)["visible"]


def same_chain(machine, ours, theirs):
    """Both sides' end states, from the same starts, must have the same mean free energy."""
    gaps = machine.free_energy(ours) - machine.free_energy(theirs)
    if gaps.mean().abs() > 4 * gaps.std() / len(gaps) ** 0.5:
        raise SystemExit(f"The samplers differ by {gaps.mean():.2f} nats of free energy.")
