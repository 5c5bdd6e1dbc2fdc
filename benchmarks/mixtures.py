"""The mixture beside StepMix."""

import numpy as np
from stepmix.stepmix import StepMix

import gencomp
from benchmarks.timing import epoch_seconds, median_seconds


def stepmix_like(mixture, rows):
    """With the mixture's own parameters. float32 rows are its fastest."""
    peer = StepMix(len(mixture.means), measurement="bernoulli", max_iter=1, progress_bar=0)
    peer.fit(rows[: 2 * len(mixture.means)])
    peer.weights_, peer._mm.parameters["pis"] = (
        mixture.log_weights.exp().numpy(),
        mixture.means.numpy(),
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
