"""The sampler of each device."""

from gencomp.common.devices import runs_triton
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import TorchSampler
from gencomp.gibbs.sampler import Sampler


def make_sampler(machine: Machine, base: Base | None = None) -> Sampler:
    if machine.weights.is_cpu:
        from gencomp.gibbs.cpu.sampler import CPUSampler

        return CPUSampler(machine, base)
    if machine.visible.is_binary and runs_triton(machine.weights.device):
        from gencomp.gibbs.gpu.sampler import GPUSampler

        return GPUSampler(machine, base)
    return TorchSampler(machine, base)
