"""The GPU's timings, with the sweep beside that of rbms on the same card.

python -m benchmarks.gpu RBM_RUN    # a run of model=rbm data=fashion
"""

import argparse

import torch
from rbms.bernoulli_bernoulli.classes import BBRBM

import gencomp
from benchmarks.timing import epoch_seconds, median_seconds, rbms_sweeps, same_chain
from gencomp.partition.annealing import anneal, linear_schedule
from gencomp.partition.paths import Tempering
from gencomp.partition.route import rate_base

CHAINS, SWEEPS = 200, 2000


def sweeps(rbm, rows):
    peer = BBRBM(*rbm.machine)

    same_chain(rbm.machine, rbm.gibbs(rows, 20).cuda(), rbms_sweeps(peer, rows.cuda(), 20))
    ours = median_seconds(lambda: rbm.gibbs(rows[:CHAINS], SWEEPS)) / SWEEPS
    other = median_seconds(lambda: rbms_sweeps(peer, rows[:CHAINS].cuda(), SWEEPS), 3) / SWEEPS
    print(f"Sweep: {ours * 1e6:.1f} µs; rbms {other * 1e6:.1f} µs, {other / ours:.1f}×")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    rbm, data = gencomp.load(parser.parse_args().run, "gpu"), gencomp.BinarizedMNIST("fashion")
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    sweeps(rbm, data.rows.test[:2000].float())
    models = {
        "RBM": gencomp.RBM(),
        "SPN": gencomp.SPN(),
        "Boltzmann machine, batch 64, full sweeps": gencomp.BM(batch_size=64, sites=640),
    }
    for name, model in models.items():
        model.prepare(data, "paper")
        print(f"Epoch of the paper's {name}: {epoch_seconds(model, data, 'gpu'):.2f} s")
    path = Tempering(rbm.machine, [rate_base(rbm.machine, data.train.values.cuda(), "data")], 15)
    start, betas = path.start(CHAINS, torch.Generator()), linear_schedule(100_000)
    seconds = median_seconds(lambda: anneal(path, start, betas, seed=0), 1, warm_ups=0)
    print(f"AIS forwards, 100,000 × 200 × 15: {seconds:.1f} s")


if __name__ == "__main__":
    main()
