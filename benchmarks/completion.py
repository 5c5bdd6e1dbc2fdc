"""Time the completion of the test images' left halves.

For an exact model it is set against scoring them; for an RBM, against a ten times longer run.

python -m benchmarks.completion RUN_FOLDER
"""

import argparse
import time

import torch

import gencomp
from benchmarks.timing import median_seconds
from gencomp.evaluation.completion import error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run on 28×28 images")
    parser.add_argument("--data", default="fashion", choices=["fashion", "mnist"])
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    model = gencomp.load(arguments.run)
    rows = gencomp.BinarizedMNIST(arguments.data).rows.test[: arguments.rows]
    left = torch.arange(784) % 28 < 14

    if isinstance(model, gencomp.RBM):
        for model.effort in (1, 10):
            started = time.perf_counter()
            wrong = error(model.marginals, model.encode(rows), left)
            print(f"effort {model.effort}: {wrong:.3f}% in {time.perf_counter() - started:.1f} s")
        return
    whole = rows.float()
    halves = whole.masked_fill(left, torch.nan)
    scoring = median_seconds(lambda: model.log_prob(whole), 7)
    completing = median_seconds(lambda: model.marginals(halves), 7)
    print(f"scoring {scoring:.2f} s, completing {completing:.2f} s: {completing / scoring:.2f}×")


if __name__ == "__main__":
    main()
