"""How well a default RBM's samples keep an alignment's connected pair correlations.

python experiments/pair_correlations.py RF00379.fasta.gz
"""

import argparse
import time

import numpy as np
import torch

import gencomp

N_SAMPLES = 10_000


def connected(codes, weights, n_values):
    """f(i = a, j = b) - f(i = a) f(j = b), over all pairs of sites and of values."""
    units = torch.nn.functional.one_hot(codes.long(), n_values).flatten(1).numpy()
    sites = np.arange(units.shape[1]) // n_values
    return np.cov(units.T, aweights=weights, bias=True)[sites[:, None] < sites]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("alignment")
    data = gencomp.TableData(parser.parse_args().alignment)
    started = time.perf_counter()
    model = gencomp.fit(gencomp.RBM(), data)
    print(f"{model.n_parameters:,} parameters, trained in {time.perf_counter() - started:.0f} s")
    n_values = data.schema.sizes[0]
    drawn = connected(model.sample(N_SAMPLES), None, n_values)
    for name, rows in (("training", data.train), ("test", data.test)):
        real = connected(rows.values, rows.weights, n_values)
        print(f"Pearson correlation with the {name} rows': {np.corrcoef(drawn, real)[0, 1]:.3f}")


if __name__ == "__main__":
    main()
