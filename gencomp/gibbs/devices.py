"""The sampler of each device."""

from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import TorchSampler
from gencomp.gibbs.sampler import Sampler


def make_sampler(machine: Machine, base: Base | None = None) -> Sampler:
    if machine.weights.is_cpu:
        from gencomp.gibbs.cpu.sampler import CPUSampler

        return CPUSampler(machine, base)
    if machine.weights.is_cuda and machine.visible.is_binary:
        from gencomp.gibbs.gpu.sampler import GPUSampler  # Triton comes with CUDA builds alone

        return GPUSampler(machine, base)
    return TorchSampler(machine, base)
