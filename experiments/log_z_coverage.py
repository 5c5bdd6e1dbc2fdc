"""Annealing forced on RBMs whose log Z can be enumerated: is it trusted, and how far off?

python experiments/log_z_coverage.py [random] [mnist] [fashion]
"""

import statistics
import sys

import torch

import gencomp

COUNTS = {"random": 32, "mnist": 6, "fashion": 10}


def trained(name, seed):
    """784×20, on images."""
    rows = gencomp.BinarizedMNIST(name).rows.train[:10_000]
    rbm = gencomp.RBM(n_hidden=20, balancing_rounds=1)
    return gencomp.fit(rbm, rows, recipe="quick", seed=seed, quiet=True), rows


def random(seed):
    """Gaussian weights, from weak to strongly frustrated, with no rows to help."""
    generator = torch.Generator().manual_seed(seed)
    n_visible, n_hidden = (20, 60, 200)[seed % 3], (10, 16)[seed % 2]
    scale = (1, 2, 3, 4, 6)[seed % 5] / (n_visible * n_hidden) ** 0.25
    weights = scale * torch.randn(n_visible, n_hidden, generator=generator)
    noise = (torch.randn(n, generator=generator) for n in (n_visible, n_hidden))
    biases = (next(noise) - weights.sum(dim=axis) / 2 for axis in (1, 0))
    return gencomp.RBM.from_weights(weights, *biases), None


def outcome(name, seed):
    rbm, rows = random(seed) if name == "random" else trained(name, seed)
    truth = gencomp.log_partition(rbm, method="exact").value
    found = gencomp.log_partition(rbm, rows, method="ais", target_error=0.04, seed=seed)
    error = found.value - truth
    print(name, seed, f"off by {error:+.3f}:", found, found.budget, list(found.paths), flush=True)
    return found.trusted, abs(error), found.standard_error


for name in sys.argv[1:] or COUNTS:
    trusted, errors, claimed = zip(*(outcome(name, s) for s in range(COUNTS[name])), strict=True)
    covered = sum(error <= 1.96 * own for error, own in zip(errors, claimed, strict=True))
    print(
        f"{name}: of {len(errors)}, {sum(trusted)} are trusted and {covered} covered by the 95% "
        f"interval. The largest error is {max(errors):.3f}, and the median standard error "
        f"{statistics.median(claimed):.3f}."
    )
