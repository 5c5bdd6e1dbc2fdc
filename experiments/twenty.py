"""Four families on the twenty binary benchmarks, with sizes and smoothing chosen on validation.

python experiments/twenty.py FOLDER    # holds NAME/NAME.{train,valid,test}.data

Each finished cell is kept in --results, so the command resumes, and several can share the work.
"""

import argparse
import json
import math
import time
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

import gencomp
from gencomp.jobs.folder import write_json

HERE = Path(__file__).parent
PUBLISHED = pd.read_csv(HERE / "published" / "twenty.csv", index_col="dataset", comment="#")

LEAST_GAIN = 0.01  # nats on validation, for a change to be kept
LARGE = 100_000  # parameters; such a model climbs one rung of a ladder at most, to bound the time
UPDATES = {"rat_spn": 400, "deep_spn": 600, "rbm": 1500}


def each(key, *values):
    return [{key: value} for value in values]


# A family, its first options, and ladders of changes, each climbed for as long as it gains.
SEARCHES = {
    "mixture": (
        gencomp.Mixture,
        {"n_components": 10, "alpha": 0.3, "restarts": 1, "epochs": 40, "tolerance": 0},
        [each("n_components", 30, 100, 300), each("alpha", 0.1, 0.03), each("alpha", 1)],
    ),
    "rat_spn": (
        gencomp.RATSPN,
        {"depth": 2, "n_replicas": 4, "n_inputs": 9, "n_sums": 6, "shrinkage": 5},
        [
            each("depth", 3, 4),
            each("n_inputs", 18),
            each("n_replicas", 12),
            each("shrinkage", 15),
            each("shrinkage", 0.5),
        ],
    ),
    "deep_spn": (
        gencomp.DeepSPN,
        {"region_graph": "chow_liu", "width": 9},
        [[{"alpha": 0.3, "sum_alpha": 0.02}], each("width", 15, 27), each("n_replicas", 4)],
    ),
    "rbm": (
        gencomp.RBM,
        {"n_hidden": 40, "k": 5, "n_chains": 128, "balancing_rounds": 1},
        [each("n_hidden", 160)],
    ),
}


def search(family, train, validation, test):
    model_class, first, ladders = SEARCHES[family]
    if family in UPDATES:
        batch_size = min(256, len(train) // 8)
        epochs = math.ceil(UPDATES[family] * batch_size / len(train))
        first = first | {"batch_size": batch_size, "epochs": epochs}

    def attempt(options):
        model = gencomp.fit(model_class(**options), train, validation=validation)
        gencomp.log_partition(model, train, chains=128, max_sweeps=10_000)
        found = model.likelihood(validation)
        return (found.trusted, found.mean), options, model

    started, best = time.perf_counter(), attempt(first)
    for ladder in ladders:
        for rung, change in enumerate(ladder):
            if rung and best[2].n_parameters > LARGE:
                break
            tried, (trusted, score) = attempt(best[1] | change), best[0]
            if tried[0] <= (trusted, score + LEAST_GAIN):
                break
            best = tried
    (trusted, score), options, model = best
    return model.likelihood(test).record() | {
        "trusted": trusted,
        "validation": score,
        "parameters": model.n_parameters,
        "options": options,
        "seconds": round(time.perf_counter() - started),
    }


def table(results):
    cells = {path.stem: json.loads(path.read_text()) for path in results.glob("*.json")}
    records = pd.DataFrame(cells).T
    records.index = records.index.str.split("-", expand=True)
    test, validation = (
        records[key].unstack().astype(float) for key in ("log_likelihood", "validation")
    )
    circuits = test.columns.intersection(["rat_spn", "deep_spn"])
    test["best circuit"] = [
        test.loc[name, validation.loc[name, circuits].idxmax()] for name in test.index
    ]
    test = test.reindex(PUBLISHED.index).join(PUBLISHED.add_prefix("published "))
    test.loc["mean"] = test.mean(skipna=False)
    text = test.map("{:.2f}".format)
    for name, family in records.index[~records.trusted.astype(bool)]:
        text.loc[[name, "mean"], family] = test.loc[[name, "mean"], family].map(
            "{:.2f} (untrusted)".format
        )
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path("runs/twenty"))
    parser.add_argument("--families", nargs="+", default=SEARCHES, choices=SEARCHES)
    parser.add_argument("--datasets", nargs="+", default=PUBLISHED.index, choices=PUBLISHED.index)
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    for family in arguments.families:
        for name in arguments.datasets:
            path = arguments.results / f"{name}-{family}.json"
            try:
                with FileLock(path.with_suffix(".lock"), timeout=0):
                    if not path.exists():
                        files = (
                            arguments.folder / name / f"{name}.{p}.data"
                            for p in ("train", "valid", "test")
                        )
                        parts = (
                            pd.read_csv(file, header=None, dtype="uint8").to_numpy()
                            for file in files
                        )
                        write_json(path, search(family, *parts))
            except Timeout:
                continue
    print(table(arguments.results).to_string())


if __name__ == "__main__":
    main()
