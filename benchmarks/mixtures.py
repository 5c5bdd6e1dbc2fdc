"""The mixture beside StepMix."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from stepmix.stepmix import StepMix

import gencomp
from benchmarks.timing import epoch_seconds, median_seconds

RESTARTS = 10


def stepmix_like(mixture, rows):
    """With the mixture's own parameters. float32 rows are its fastest."""
    peer = StepMix(len(mixture.means), measurement="bernoulli", max_iter=1, progress_bar=0)
    peer.fit(rows[: 2 * len(mixture.means)])
    peer.weights_, peer._mm.parameters["pis"] = (
        mixture.class_shares().numpy(),
        mixture.profiles().numpy(),
    )
    return peer


def em_iteration(trained, data):
    rows = data.rows.train.float().numpy()
    peer = stepmix_like(trained, rows)
    if abs(peer.score(rows[:2000]) - trained.likelihood(rows[:2000]).mean) > 0.01:
        raise SystemExit("StepMix scores the same mixture differently.")

    def iteration():
        peer._m_step(rows, np.exp(peer._e_step(rows)[1]))

    model = gencomp.Mixture(tolerance=0)
    model.prepare(data)
    model.load_state_dict(trained.state_dict())
    ours = epoch_seconds(model, data, epochs=7)
    yield "EM iteration, K = 800", ours, {"StepMix": median_seconds(iteration, 3)}


def tables(folder):
    """Each one's name, rows, and numbers of classes."""
    votes = pd.read_csv(folder / "house-votes-84.data", header=None, na_values="?")
    yield "carcinoma", pd.read_csv(folder / "carcinoma.csv"), (2, 3, 4)
    yield "house votes", votes.add_prefix("vote "), (4,)
    yield "gss82", pd.read_csv(folder / "gss82.csv"), (3,)
    yield "election", pd.read_csv(folder / "election.csv").iloc[:, :12], (3,)
    yield "baskets", pd.read_csv(folder / "groceries_onehot.csv.gz"), (4, 8)


def latent_classes(folder):
    """Both get the same codes, and do not smooth. StepMix makes ten restarts."""
    warnings.filterwarnings("ignore", "Initializations did not converge")
    for name, frame, sizes in tables(folder):
        codes = frame.apply(lambda column: column.astype("category").cat.codes).to_numpy(float)
        rows, space = np.where(codes < 0, np.nan, codes), "binary"
        measurement = "bernoulli"
        if codes.max() > 1:
            space = measurement = "categorical"
        measurement += "_nan" * bool((codes < 0).any())
        repeats = 5 if len(rows) < 1000 else 1
        for n_classes in sizes:
            peer = StepMix(
                n_classes, measurement=measurement, n_init=RESTARTS, random_state=0, progress_bar=0
            )
            theirs = median_seconds(partial(peer.fit, rows), repeats, warm_ups=0)
            for restarts in (RESTARTS, None):
                model = gencomp.Mixture(n_components=n_classes, alpha=0, restarts=restarts)
                ours = median_seconds(partial(gencomp.fit, model, rows, space=space), repeats)
                totals = len(rows) * model.likelihood(rows).mean, len(rows) * peer.score(rows)
                work = f"{name}, K = {n_classes}, {model.options.restarts} restarts"
                yield work + ", to {:.2f} against {:.2f}".format(*totals), ours, {"StepMix": theirs}
