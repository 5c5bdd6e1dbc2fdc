"""The sampler of each device."""

from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler


def make_sampler(machine: Machine, base: Base | None = None) -> Sampler:
    if machine.weights.is_cuda:
        from gencomp.gibbs.gpu.sampler import GPUSampler  # Triton comes with CUDA builds alone

        return GPUSampler(machine, base)

    from gencomp.gibbs.cpu.sampler import CPUSampler

    return CPUSampler(machine, base)
