"""A pairwise model's sweep beside adabmDCA's compiled one, on weights trained on RF00379."""

import torch
from adabmDCA.numba_kernels import sample_categorical

import gencomp
from benchmarks.potts import CHAINS, SWEEPS, same_rates
from benchmarks.timing import median_seconds, same_chain
from gencomp.common.seeds import stream
from gencomp.gibbs.devices import make_sampler

SETTLING = 300  # sweeps; theirs visit sites at random, so the sides agree at equilibrium alone


def sweep(folder):
    """Both sides take codes and return them, and prepare the couplings once."""
    data, generator = gencomp.TableData(folder / "RF00379.fasta.gz"), stream("pairwise")
    model = gencomp.fit(gencomp.Pairwise(method="pcd"), data, accelerator="cpu", quiet=True)
    machine, layer = model.machine, model.layer
    sampler, shape = make_sampler(machine), (len(layer.sizes), layer.sizes[0])
    peer = {
        "bias": machine.visible_bias.view(shape),
        "coupling_matrix": machine.visible_links.view(*shape, *shape),
    }

    def ours(codes, sweeps):
        states = torch.nn.functional.pad(layer.states(codes), (0, 1))
        return layer.codes(machine.visible_of(sampler.run(states, generator, sweeps).states))

    def theirs(codes, sweeps):
        return sample_categorical("gibbs", codes, peer, sweeps)

    starts = ours(data.train.resampled(generator).values[: max(CHAINS)], SETTLING)
    ends = [layer.states(side(starts, SWEEPS)) for side in (ours, theirs)]
    same_chain(machine, *ends)
    same_rates(*ends)
    for n in CHAINS:
        own, other = (
            median_seconds(lambda side=side, n=n: side(starts[:n], SWEEPS), 7) / SWEEPS
            for side in (ours, theirs)
        )
        yield f"Pairwise sweep, RF00379, {n} chains", own, {"adabmDCA": other}
