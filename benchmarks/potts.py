"""Potts RBMs beside rbms, on weights trained on each alignment in a folder."""

import gzip

import torch
from rbms.potts_bernoulli.classes import PBRBM

from benchmarks.timing import median_seconds, rbms_sweeps, same_chain
from gencomp.common.seeds import stream
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.units import units_of
from gencomp.partition.route import drawn_from

ALPHABETS = {"RF00379": "-ACGU", "PF00014": "-ACDEFGHIKLMNPQRSTVWY"}
BUDGETS = (25_000, 100_000)  # parameters
CHAINS, SWEEPS = (100, 1000), 20
UPDATES, BATCH, LEARNING_RATE = 1500, 256, 0.01


def read_codes(path, alphabet):
    """A letter outside the alphabet counts as a gap."""
    records = gzip.decompress(path.read_bytes()).decode().split(">")[1:]
    sequences = ("".join(record.splitlines()[1:]) for record in records)
    return torch.tensor([[max(0, alphabet.find(letter)) for letter in s] for s in sequences])


def trained(layer, states, budget, generator):
    """Plain PCD-10. Our speed depends on how many units flip, so random weights would not do."""
    n_hidden = (budget - layer.n_units) // (layer.n_units + 1)
    weights = 0.02 * torch.randn(layer.n_units, n_hidden, generator=generator)
    biases = layer.biases(layer.rates(states)), torch.zeros(n_hidden)
    machine = Machine(weights, *biases, visible_sizes=layer.sizes)
    optimizer = torch.optim.Adam(machine, LEARNING_RATE, (0.0, 0.99), weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, UPDATES)
    chains = drawn_from(states, BATCH, generator)
    for _ in range(UPDATES):
        chains = make_sampler(machine).run(chains, generator, 10).states
        batch = drawn_from(states, BATCH, generator)
        phases = (Phase(rows, machine.hidden_field(rows).sigmoid()) for rows in (batch, chains))
        for tensor, gradient in zip(machine, loss_gradient(machine, *phases, None), strict=True):
            tensor.grad = gradient
        optimizer.step()
        schedule.step()
    return machine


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
    for name, alphabet in ALPHABETS.items():
        codes, generator = read_codes(folder / f"{name}.fasta.gz", alphabet), stream(name)
        layer = units_of((len(alphabet),) * codes.shape[1])
        for budget in BUDGETS:
            machine = trained(layer, layer.states(codes), budget, generator)
            work = f"Potts sweep, {name}, {len(machine.hidden_bias)} hidden units"
            for n_chains, ours, theirs in side_by_side(machine, codes, generator):
                yield f"{work}, {n_chains} chains", ours, {"rbms": theirs}
