"""Evaluate the CD25 RBM of Salakhutdinov and Murray (2008): log Z ≈ 451.28, test -86.34.

python experiments/published_rbm.py mnistvh_CD25.npz FOLDER_OF_MNIST_IDX_FILES
"""

import argparse
import time

import numpy as np

import gencomp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("weights", help="an npz file with W (visible, hidden), a and b")
parser.add_argument("mnist")
arguments = parser.parse_args()

stored = np.load(arguments.weights)
rbm = gencomp.RBM.from_weights(stored["W"], stored["a"], stored["b"])
rows = gencomp.BinarizedMNIST("mnist", stochastic=True, folder=arguments.mnist).rows
started = time.perf_counter()
log_z = gencomp.log_partition(rbm, rows.train)
print(f"{log_z} in {time.perf_counter() - started:.0f} s; {log_z.budget}, {log_z.reverse}")
print(f"Test: {rbm.likelihood(rows.test)}")
