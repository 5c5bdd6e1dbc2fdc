"""Measure the autoregressive family on images and on alignments.

python experiments/autoregressive.py fashion static_mnist.npz PF00014.fasta.gz

An npz file has bit-packed `train`, `valid` and `test`. An alignment's distinct sequences are split
70/15/15, unweighted.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

import gencomp
from gencomp.data.given import as_splits
from gencomp.families.autoregressive.model import Autoregressive
from gencomp.rows.schema import Schema

PARTS = ("train", "valid", "test")
ALIGNMENT_BUDGET = 707_664
L2_PENALTIES = (0.2, 0.5, 1, 2, 5, 10, 20)


def read(name):
    """The training, validation and test rows."""
    path = Path(name)
    if name in ("fashion", "mnist"):
        return [np.asarray(x).reshape(-1, 28, 28) for x in gencomp.BinarizedMNIST(name).rows[:3]]
    if path.suffix == ".npz":
        return [np.unpackbits(np.load(path)[part], axis=1).reshape(-1, 28, 28) for part in PARTS]
    records = gzip.decompress(path.read_bytes()).decode().split(">")[1:]
    sequences = dict.fromkeys("".join(record.splitlines()[1:]) for record in records)
    letters = np.array([list(sequence) for sequence in sequences])
    codes = np.unique(letters, return_inverse=True)[1].reshape(letters.shape)
    codes = codes[np.random.default_rng(0).permutation(len(codes))]
    return np.split(codes, [int(share * len(codes)) for share in (0.7, 0.85)])


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def select(title, candidates, data, test, budget=None):
    """Fit each candidate, and report the first and the best on validation."""
    tried = []
    for options in candidates:
        model, seconds = timed(
            gencomp.fit, Autoregressive(**options), data, budget=budget, quiet=True
        )
        tried.append((model.likelihood(data.validation).mean, model, seconds))
    for validation, model, seconds in dict.fromkeys([tried[0], max(tried, key=lambda t: t[0])]):
        print(
            f"{title} {model.given}: {model.n_parameters:,} parameters, {seconds:.0f} CPU seconds, "
            f"validation {validation:.2f}, test {model.likelihood(test)}",
            flush=True,
        )
    return model


def measure(name, epochs):
    train, validation, test = read(name)
    title, n_values = Path(name).name, int(train.max()) + 1
    schema, budget = None, None
    if n_values > 2:  # every site may take every letter
        schema, budget = Schema.of_sizes([n_values] * train.shape[1]), ALIGNMENT_BUDGET
    data = as_splits(train, validation=validation, schema=schema)
    model = select(title, [{"epochs": epochs}], data, test, budget)
    if n_values > 2:
        linear = [
            {"n_hidden": 0, "l1_penalty": 0, "l2_penalty": penalty, "order": order}
            for penalty in L2_PENALTIES
            for order in ("entropy", "dependence")
        ]
        select(f"{title}, linear", linear, data, test, budget)
    if data.schema.image_shape:
        scoring, drawing = timed(model.log_prob, test)[1], timed(model.sample, len(test))[1]
        print(f"{len(test):,} images are scored in {scoring:.1f} s, and drawn in {drawing:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="fashion, mnist, or a path")
    parser.add_argument("--epochs", type=int, help="instead of the default length")
    arguments = parser.parse_args()
    for name in arguments.data:
        measure(name, arguments.epochs)
