"""`compare` on each of the twenty binary benchmarks, beside the published figures.

python experiments/twenty.py FOLDER    # holds NAME/NAME.{train,valid,test}.data

Its runs are kept in --runs, so the command resumes.
"""

import argparse
from pathlib import Path

import pandas as pd

import gencomp

PUBLISHED = pd.read_csv(
    Path(__file__).parent / "published" / "twenty.csv", index_col="dataset", comment="#"
)
MODELS = ["tree", "deep_spn", "autoregressive", "rbm"]
WINNER = "winner by validation"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/twenty"))
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--datasets", nargs="+", default=PUBLISHED.index, choices=PUBLISHED.index)
    arguments = parser.parse_args()
    tests, untrusted = {}, []
    for name in arguments.datasets:
        data = gencomp.TableData(arguments.folder / name)
        table = gencomp.rank(data, arguments.models, runs=arguments.runs).set_index("model")
        winner = table.validation[table.trusted].idxmax()
        tests[name] = {**table.test, WINNER: table.test[winner]}
        untrusted += [f"{model} on {name}" for model in table.index[~table.trusted]]
    figures = pd.DataFrame(tests).T.reindex(columns=[*arguments.models, WINNER])
    figures = figures.join(PUBLISHED.add_prefix("published "))
    figures.loc["mean"] = figures.mean(skipna=False)
    print(figures.round(2).to_string())
    print(f"Untrusted: {', '.join(untrusted) or 'none'}.")


if __name__ == "__main__":
    main()
