"""How often the default annealing estimate is trusted, and its interval covers the exact log Z.

python experiments/log_z_coverage.py
"""

import statistics

import torch

import gencomp


def trained(name, seed):
    """784×20, on images."""
    rows = gencomp.BinarizedMNIST(name).rows.train[:10_000]
    rbm = gencomp.RBM(n_hidden=20, balancing_rounds=1)
    return gencomp.fit(rbm, rows, recipe="quick", seed=seed), rows


def random(seed):
    """Gaussian weights, from weak to strongly frustrated, with no rows to help."""
    generator = torch.Generator().manual_seed(seed)
    n_visible, n_hidden = (20, 60, 200)[seed % 3], (10, 16)[seed % 2]
    scale = (1, 2, 3, 4, 6)[seed % 5] / (n_visible * n_hidden) ** 0.25
    weights = scale * torch.randn(n_visible, n_hidden, generator=generator)
    noise = (torch.randn(n, generator=generator) for n in (n_visible, n_hidden))
    biases = (next(noise) - weights.sum(dim=axis) / 2 for axis in (1, 0))
    return gencomp.RBM.from_weights(weights, *biases), None


outcomes = []
for seed in range(40):
    rbm, rows = random(seed) if seed < 32 else trained("mnist" if seed < 38 else "fashion", seed)
    truth = gencomp.log_partition(rbm, method="exact").value
    found = gencomp.log_partition(rbm, rows, method="ais", seed=seed)
    covered = abs(found.value - truth) <= 1.96 * found.standard_error
    outcomes.append((found.trusted, covered, found.standard_error))
    print(seed, tuple(rbm.weights.shape), f"off by {found.value - truth:+.3f}:", found, flush=True)
trusted, covered, errors = zip(*outcomes, strict=True)
print(f"Of {len(outcomes)}: {sum(trusted)} trusted, {sum(covered)} covered by the 95% interval")
print(f"Median standard error: {statistics.median(errors):.3f}")
