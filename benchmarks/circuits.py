"""Circuits beside cirkit and SPFlow. A peer's epoch is its median step, times the steps."""

import math
from importlib.util import find_spec

import torch

import gencomp
from benchmarks.cirkit_copy import cirkit_copy
from benchmarks.timing import epoch_seconds, median_seconds

SCORED, PEERS_BATCH = 10_000, 128


def checked_copy(model, rows):
    peer = cirkit_copy(model)
    with torch.no_grad():
        theirs = peer(rows.long())[:, 0].double()
    if model.uses_labels:
        prior = model.predict_proba(torch.full_like(rows[:1], torch.nan, dtype=torch.float32))
        theirs = (theirs + prior.log()).logsumexp(dim=1, keepdim=True)
    if (theirs[:, 0] - model.log_prob(rows)).abs().max() > 0.01:
        raise SystemExit(f"cirkit scores the same {model.family} differently.")
    return peer


def adam_epoch(peer, loss, batch, data):
    optimizer = torch.optim.Adam([p for p in peer.parameters() if p.requires_grad], fused=True)

    def step():
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()

    return math.ceil(len(data.rows.train) / len(batch)) * median_seconds(step, 5)


def spflow_like(trained):
    """SPFlow draws its own regions, so its network can be checked by its size alone."""
    from spflow.meta import Scope
    from spflow.modules.leaves import Bernoulli
    from spflow.zoo.rat import RatSPN

    leaves = Bernoulli(
        Scope(list(range(784))), out_channels=12, num_repetitions=20, validate_args=False
    )
    flow = RatSPN([leaves], 12, 12, num_repetitions=20, depth=4, outer_product=True)
    if abs(sum(own.numel() for own in flow.parameters()) / trained.n_parameters - 1) > 0.001:
        raise SystemExit("SPFlow's network has another size.")
    return flow, lambda x: flow.log_likelihood(x.float())


def spn(trained, data):
    rows, copy = data.rows.test, checked_copy(trained, data.rows.test[:64])
    peers = {"cirkit": (copy, lambda x: copy(x.long()))}
    if find_spec("spflow"):  # the slower peer, so the ratio stands without it
        peers["SPFlow"] = spflow_like(trained)
    with torch.no_grad():
        scoring = {
            name: SCORED / PEERS_BATCH * median_seconds(lambda f=score: f(rows[:PEERS_BATCH]))
            for name, (_, score) in peers.items()
        }
    yield "SPN scoring", median_seconds(lambda: trained.log_prob(rows[:SCORED])), scoring
    model = gencomp.SPN()
    model.prepare(data, "paper")
    model.load_state_dict(trained.state_dict())
    epochs = {
        name: adam_epoch(peer, lambda x, f=score: -f(x).mean(), rows[:64], data)
        for name, (peer, score) in peers.items()
    }
    yield "SPN Adam epoch", epoch_seconds(model, data, epochs=2), epochs


def deep_spn(trained, data):
    """Ours is an epoch of EM; cirkit has none, and its Adam step makes the same two passes."""
    peer, batch = (
        checked_copy(trained, data.rows.test[:64]),
        data.rows.test[: trained.options.batch_size],
    )
    theirs = adam_epoch(peer, lambda x: -peer(x.long()).mean(), batch, data)
    yield "deep_spn epoch", epoch_seconds(trained, data, epochs=2), {"cirkit": theirs}


def rat_classifier(data):
    model = gencomp.fit(gencomp.RATClassifier(epochs=1), data, accelerator="cpu")
    peer, size = checked_copy(model, data.rows.test[:64]), model.options.batch_size

    def loss(x):
        return torch.nn.functional.cross_entropy(peer(x.long())[:, 0], data.test.labels[:size])

    theirs = adam_epoch(peer, loss, data.rows.test[:size], data)
    yield "rat_classifier epoch", epoch_seconds(model, data, epochs=2), {"cirkit": theirs}
