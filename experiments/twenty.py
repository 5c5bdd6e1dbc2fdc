"""Four families on the twenty binary benchmarks, with sizes and smoothing chosen on validation.

python experiments/twenty.py FOLDER    # holds NAME/NAME.{train,valid,test}.data

Each finished cell is kept in --results, so the command resumes, and several can share the work.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

import gencomp
from gencomp.jobs.folder import write_json

HERE = Path(__file__).parent
PUBLISHED = pd.read_csv(HERE / "published" / "twenty.csv", index_col="dataset", comment="#")

# A family, its first options, and the changes to try in turn. A list of changes is followed for
# as long as validation improves.
SEARCHES = {
    "mixture": (
        gencomp.Mixture,
        {"n_components": 10, "alpha": 0.3, "restarts": 1, "epochs": 60, "tolerance": 0},
        [
            [{"n_components": n} for n in (30, 100, 300)],
            [{"alpha": 0.1}, {"alpha": 0.03}],
            [{"alpha": 1}],
        ],
    ),
    "rat_spn": (
        gencomp.RATSPN,
        {"depth": 2, "n_replicas": 4, "n_inputs": 9, "n_sums": 6, "alpha": 0.3},
        [[{"depth": 3}, {"depth": 4}], [{"n_inputs": 18}], [{"n_replicas": 12}], [{"alpha": 0.05}]],
    ),
    "deep_spn": (
        gencomp.DeepSPN,
        {"region_graph": "chow_liu", "width": 9},
        [[{"alpha": 0.3, "sum_alpha": 0.02}], [{"width": 18}, {"width": 36}], [{"n_replicas": 4}]],
    ),
    "rbm": (gencomp.RBM, {"n_hidden": 40, "k": 5, "balancing_rounds": 2}, [[{"n_hidden": 160}]]),
}


def search(family, train, validation, test):
    model_class, first, ladders = SEARCHES[family]

    def attempt(options):
        model = gencomp.fit(model_class(**options), train, validation=validation)
        gencomp.log_partition(model, train, chains=128, max_sweeps=20_000)
        found = model.likelihood(validation)
        return (found.trusted, found.mean), options, model

    started, best = time.perf_counter(), attempt(first)
    for ladder in ladders:
        for change in ladder:
            tried = attempt(best[1] | change)
            if tried[0] <= best[0]:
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
