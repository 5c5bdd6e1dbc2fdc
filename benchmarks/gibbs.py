"""Time a Gibbs sweep beside scikit-learn's, on a trained RBM and real rows.

python benchmarks/gibbs.py RUN_FOLDER
"""

import argparse

import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM
from timing import median_seconds

import gencomp

CHAINS, SWEEPS = 100, 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run of model=rbm on 28×28 images")
    parser.add_argument("--data", default="fashion", choices=["fashion", "mnist"])
    arguments = parser.parse_args()
    rbm = gencomp.load(arguments.run)
    rows = gencomp.BinarizedMNIST(arguments.data).rows.test.float()

    # float32 throughout is scikit-learn at its fastest.
    peer = BernoulliRBM(len(rbm.hidden_bias), random_state=0)
    peer.components_ = np.ascontiguousarray(rbm.weights.numpy().T)
    peer.intercept_visible_ = rbm.visible_bias.numpy()
    peer.intercept_hidden_ = rbm.hidden_bias.numpy()

    def theirs(states):
        states = states.numpy()
        for _ in range(SWEEPS):
            states = peer.gibbs(states.astype(np.float32))
        return torch.from_numpy(states)

    def ours(states):
        return rbm.gibbs(states, sweeps=SWEEPS)

    gaps = rbm.machine.free_energy(ours(rows[:2000])) - rbm.machine.free_energy(theirs(rows[:2000]))
    mean, error = gaps.mean(), gaps.std() / len(gaps) ** 0.5
    print(f"Free energy of the end states, ours minus theirs: {mean:.2f} ± {error:.2f}")
    if abs(mean) > 4 * error:
        raise SystemExit("The two sides do not sample the same chain.")

    peer_ms, own_ms = (
        1000 * median_seconds(lambda side=side: side(rows[:CHAINS]), 30) / SWEEPS
        for side in (theirs, ours)
    )
    print(f"{tuple(rbm.weights.shape)}, {CHAINS} chains, {torch.get_num_threads()} threads")
    print(f"scikit-learn {peer_ms:.2f} ms a sweep, gencomp {own_ms:.3f}: {peer_ms / own_ms:.1f}×")


if __name__ == "__main__":
    main()
