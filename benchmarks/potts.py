"""Potts RBMs beside rbms, on weights trained on each alignment in a folder."""

from rbms.potts_bernoulli.classes import PBRBM

import gencomp
from benchmarks.timing import median_seconds, rbms_sweeps, same_chain
from gencomp.common.seeds import stream
from gencomp.gibbs.devices import make_sampler
from gencomp.partition.route import drawn_from

ALIGNMENTS = ("RF00379", "PF00014")
BUDGETS = (25_000, 100_000)  # parameters
CHAINS, SWEEPS = (100, 1000), 20


def same_rates(ours, theirs):
    """Each unit must be on as often on both sides, to within five standard errors."""
    gaps = ours.float() - theirs.float()
    errors = gaps.sum(dim=0).abs() / gaps.abs().sum(dim=0).clamp(min=1).sqrt()
    if errors.max() > 5:
        raise SystemExit(f"The samplers differ by {errors.max():.1f} errors in a unit's rate.")


def side_by_side(machine, codes, generator):
    """Both sides take codes and return them."""
    layer, sampler = machine.visible, make_sampler(machine)
    shape = len(layer.sizes), layer.sizes[0]
    weights, bias = machine.weights.unflatten(0, shape), machine.visible_bias.view(shape)
    peer = PBRBM(weights, bias, machine.hidden_bias)
    sides = (
        lambda starts: layer.codes(sampler.run(layer.states(starts), generator, SWEEPS).states),
        lambda starts: rbms_sweeps(peer, starts, SWEEPS),
    )
    starts = drawn_from(codes, 4000, generator)
    ends = [layer.states(side(starts)) for side in sides]
    same_chain(machine, *ends)
    same_rates(*ends)
    for n in CHAINS:
        yield n, *(median_seconds(lambda s=side, n=n: s(starts[:n]), 7) / SWEEPS for side in sides)


def sweep(folder):
    """Our speed depends on how many units flip, so random weights would not do."""
    for name in ALIGNMENTS:
        data, generator = gencomp.TableData(folder / f"{name}.fasta.gz"), stream(name)
        codes = data.train.values.long()
        for budget in BUDGETS:
            model = gencomp.RBM(balancing_rounds=0)
            machine = gencomp.fit(model, data, budget=budget, accelerator="cpu", quiet=True).machine
            work = f"Potts sweep, {name}, {len(machine.hidden_bias)} hidden units"
            for n_chains, ours, theirs in side_by_side(machine, codes, generator):
                yield f"{work}, {n_chains} chains", ours, {"rbms": theirs}
