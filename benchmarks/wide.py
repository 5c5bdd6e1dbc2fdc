"""Every family at widths and densities that nothing was tuned to, and the kernels beside torch.

python -m benchmarks.wide [WIDTH ...]
"""

import sys
import tempfile
import warnings

import numpy as np
import torch

import gencomp
from benchmarks.timing import made_up, median_seconds, once
from benchmarks.waiting import command_seconds as seconds_of
from gencomp.families import TRAINED_FROM_DATA, family_named

WIDTHS, DENSITIES, ROWS, ASKED = (16, 200, 784, 5000), (0.02, 0.4), 2000, 100


def python_seconds(model, rows, labels):
    gappy = rows[:ASKED].masked_fill(torch.rand(ASKED, rows.shape[1]) < 0.5, torch.nan)
    budget = 64 * rows.shape[1]
    return {
        "fit": once(lambda: gencomp.fit(model, rows, labels % 2, recipe="quick", budget=budget)),
        "log Z": once(lambda: gencomp.log_partition(model, rows, steps=300, chains=64)),
        "score": once(lambda: model.likelihood(rows)),
        "impute": once(lambda: model.marginals(gappy)),
        "sample": once(lambda: model.sample(ASKED)),
    }


def plain_sweeps(machine, states, n):
    weights, visible_bias, hidden_bias = machine
    for _ in range(n):
        hidden = torch.addmm(hidden_bias, states, weights).sigmoid_().bernoulli_()
        states = torch.addmm(visible_bias, hidden, weights.T).sigmoid_().bernoulli_()
    return states


def plain_scores(mixture, rows):
    means = mixture.means
    joint = rows @ means.log().T + (1 - rows) @ (1 - means).log().T + mixture.log_weights
    return joint.logsumexp(dim=1)


def ratios_to_torch(models, rows):
    rbm, mixture, found = models["rbm"], models["mixture"], {}
    pairs = {
        f"20 sweeps, {n} chains": (
            lambda n=n: plain_sweeps(rbm.machine, rows[:n], 20),
            lambda n=n: rbm.gibbs(rows[:n], 20),
        )
        for n in (4, 100, 1000)
    }
    pairs["mixture scores"] = (lambda: plain_scores(mixture, rows), lambda: mixture.log_prob(rows))
    for name, (plain, ours) in pairs.items():
        found[name] = median_seconds(plain, 9) / median_seconds(ours, 9)
    return found


def command_seconds(rows):
    """What the command line adds is the same for every family: imports, reading and writing."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/rows.csv", rows, "%d", ",")
        lines = {
            "run": "run data=file data.path=rows.csv model=independent hydra.run.dir=model",
            "query": "query run=model task=impute input=rows.csv output=filled.csv",
        }
        return {
            name: seconds_of(["-m", *f"gencomp.{line}".split()], folder)
            for name, line in lines.items()
        }


def show(wanted, title, numbers):
    if wanted:
        print(f"{title}: " + ", ".join(f"{k} {v:.3g}" for k, v in numbers.items()), flush=True)


def main():
    warnings.simplefilter("ignore")  # three epochs converge to nothing
    warm = False
    for width in [WIDTHS[0], *(map(int, sys.argv[1:]) if sys.argv[1:] else WIDTHS)]:
        for density in DENSITIES:
            rows, labels = made_up(ROWS, width, density)
            models = {name: family_named(name)(epochs=3) for name in TRAINED_FROM_DATA}
            for name in ("rbm", "bm"):
                models[name] = family_named(name)(epochs=3, balancing_rounds=0)
            for name, model in models.items():
                show(warm, f"{width}, {density}, {name}, s", python_seconds(model, rows, labels))
            if not warm:  # the first round only loads the kernels
                break
            show(warm, f"{width}, {density}, times torch's speed", ratios_to_torch(models, rows))
        show(warm, f"{width}, commands, s", command_seconds(rows) if warm else {})
        warm = True


if __name__ == "__main__":
    main()
