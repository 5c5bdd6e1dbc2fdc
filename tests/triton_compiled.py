"""Every launch of a Triton kernel compiles for Ampere and Hopper. It needs no GPU.

Run by `make kernels`, in a process of its own since it replaces Triton's driver.
"""

from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
import triton
from backends import binary_case, built, tasks_of
from oracles import random_machine
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from gencomp.circuits import tasks
from gencomp.circuits.gpu.backend import GPUBackend
from gencomp.gibbs.gpu.sampler import GPUSampler
from gencomp.gibbs.machine import Base

SHARED_MEMORY = 99 * 1024  # of a block on the least of the cards, sm_86 and sm_89


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def compiled(request, monkeypatch):
    """Launches compile, with the types and constants that they were given, and do not run."""

    def compile_only(kernel, *arguments, **options):
        binary = run(kernel, *arguments, **options | {"warmup": True})
        assert binary.asm["cubin"] and binary.metadata.target.arch == request.param
        assert binary.metadata.shared <= SHARED_MEMORY
        names.add(kernel.__name__)

    run, names = JITFunction.run, set()
    monkeypatch.setattr(JITFunction, "run", compile_only)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: request.param,  # Triton keeps binaries by device
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", request.param, 32),
        )
    )
    return names


def kernels_of(package):
    members = vars(import_module(f"gencomp.{package}.gpu.kernels")).items()
    return {name for name, own in members if isinstance(own, JITFunction) and name[0] != "_"}


def test_the_passes(compiled):
    network, rows = binary_case("rat", 3)
    backend, rows = built(GPUBackend, network), network.features.for_passes(rows)
    for table, task, _ in tasks_of(network, len(rows)):
        backend.run(table, rows, task)
    backend.run(network.passes.table, rows, tasks.Task(tasks.SAMPLE, torch.Generator()))
    assert compiled == kernels_of("circuits")


def test_the_sweep(compiled, generator):
    """Between them, these take each branch that is chosen at compilation."""
    for links, conditioned in ((0, False), (0, True), (1, False), (2, True)):
        machine = random_machine(200, 150, links=links)
        states = torch.zeros(2, machine.state_width)
        base = Base(torch.zeros(2, 200), torch.zeros(2, 150)) if conditioned else None
        held = states > 0 if conditioned else None
        GPUSampler(machine, base).run(states, generator, held=held, average=conditioned)
    assert compiled == kernels_of("gibbs")
