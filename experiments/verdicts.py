"""Whether `compare`'s verdict can be relied on.

python experiments/verdicts.py splits TABLE    # does the best model of one split tie in the others?
python experiments/verdicts.py truth           # does the family that made the rows win or tie?
"""

import argparse

import pandas as pd
import torch

import gencomp

N_SPLITS = 10
N_ROWS, N_VARIABLES, N_LATENT = 800, 12, 4


def splits(path):
    data = gencomp.TableData(path, held_out=0)
    tables = [gencomp.rank(data, split_seed=seed, quiet=True) for seed in range(N_SPLITS)]
    print(pd.concat([table.set_index("model").test for table in tables], axis=1).round(2))
    for best, n_wins in pd.Series([table.model[0] for table in tables]).value_counts().items():
        n_ties = sum(best in set(table.model[table.tied]) for table in tables)
        print(f"{best} is best in {n_wins} splits, and best or tied in {n_ties} of {N_SPLITS}.")
    print(f"Best or tied in each split: {[int(table.tied.sum()) for table in tables]} models.")


def mixture_rows():
    means = torch.distributions.Beta(0.5, 0.5).sample((N_LATENT, N_VARIABLES))
    return means[torch.randint(N_LATENT, (N_ROWS,))].bernoulli()


def tree_rows():
    rows = (torch.rand(N_ROWS, N_VARIABLES) < torch.empty(N_VARIABLES).uniform_(0.05, 0.3)).long()
    rows[:, 0] = torch.randint(2, (N_ROWS,))
    for child in range(1, N_VARIABLES):
        rows[:, child] ^= rows[:, int(torch.randint(child, ()))]
    return rows


def rbm_rows():
    """Drawn exactly, by enumerating the hidden states."""
    weights = 2 * torch.randn(N_LATENT, N_VARIABLES)
    hidden = torch.cartesian_prod(*[torch.tensor([-0.5, 0.5])] * N_LATENT)
    fields = hidden @ weights
    shares = (2 * (fields / 2).cosh()).log().sum(dim=1).softmax(dim=0)
    return fields[shares.multinomial(N_ROWS, replacement=True)].sigmoid().bernoulli()


def truth():
    for family, draw in (("mixture", mixture_rows), ("tree", tree_rows), ("rbm", rbm_rows)):
        torch.manual_seed(0)
        table = gencomp.rank(draw().long(), quiet=True)
        print(f"Rows from a known {family}:")
        print(table[["model", "test", "behind", "behind_error", "tied"]].round(3), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["splits", "truth"])
    parser.add_argument("table", nargs="?")
    arguments = parser.parse_args()
    splits(arguments.table) if arguments.check == "splits" else truth()
