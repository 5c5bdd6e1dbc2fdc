"""RBMs beside scikit-learn and rbms. Each function yields (work, our seconds, others' seconds)."""

import math

import numpy as np
import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.partition_function.ais import interpolate_ebm, update_weights_ais
from sklearn.neural_network import BernoulliRBM

import gencomp
from benchmarks.timing import epoch_seconds, median_seconds, now, rbms_sweeps, same_chain
from gencomp.partition.weights import summarise

CHAINS, SWEEPS, BATCH = 100, 20, 64


def scikit_learn(rbm):
    """float32 throughout is scikit-learn at its fastest."""
    peer = BernoulliRBM(len(rbm.hidden_bias), learning_rate=1e-4, random_state=0)
    peer.components_ = np.array(rbm.weights.numpy().T, order="C")
    peer.intercept_visible_, peer.intercept_hidden_ = (b.numpy().copy() for b in rbm.machine.biases)
    return peer


def scikit_learn_sweeps(peer, states, n):
    states = states.numpy()
    for _ in range(n):
        states = peer.gibbs(states.astype(np.float32))
    return torch.from_numpy(states)


def published(path):
    stored = np.load(path)
    return gencomp.RBM.from_weights(stored["W"], stored["a"], stored["b"])


def published_sweep(path):
    return sweep(published(path), gencomp.BinarizedMNIST("mnist"), n_chains=77)


def sweep(rbm, data, n_chains=CHAINS):
    rows, learn, other = data.rows.test[:2000].float(), scikit_learn(rbm), BBRBM(*rbm.machine)
    sides = {
        "gencomp": lambda states: rbm.gibbs(states, SWEEPS),
        "scikit-learn": lambda states: scikit_learn_sweeps(learn, states, SWEEPS),
        "rbms": lambda states: rbms_sweeps(other, states, SWEEPS),
    }
    seconds, ours = {}, sides["gencomp"](rows)
    for name, side in sides.items():
        same_chain(rbm.machine, ours, side(rows))
        seconds[name] = median_seconds(lambda side=side: side(rows[:n_chains]), 21) / SWEEPS
    yield f"Gibbs sweep of {n_chains} chains", seconds.pop("gencomp"), seconds


def continued(trained, data, recipe, **options):
    """A model about to train on from these weights, in steps too small to change them much."""
    model = type(trained)(learning_rate=1e-4, burn_in=0, balancing_rounds=0, **options)
    model.prepare(data, recipe)
    chains = trained.chains[: len(model.chains)]
    model.load_state_dict(trained.state_dict() | {"distribution.chains": chains})
    return model


def pcd_epoch(rbm, data):
    batch, chains = data.rows.train[:BATCH].float(), rbm.chains[:CHAINS]
    learn, other = scikit_learn(rbm), BBRBM(*rbm.machine).clone()
    learn.h_samples_ = learn.transform(chains.numpy())
    state, optimizer = (
        other.init_chains(CHAINS, start_v=chains),
        torch.optim.SGD(other.parameters(), 1e-4),
    )
    for parameter in other.parameters():
        parameter.grad = torch.zeros_like(parameter)

    def learn_update():
        scikit_learn_sweeps(learn, chains, SWEEPS - 1)  # its update has a sweep of its own
        learn._fit(batch.numpy(), np.random.RandomState(0))

    def other_update():
        positive = other.init_chains(BATCH, start_v=batch)
        other.compute_gradient(positive, other.sample_state(chains=state, n_steps=SWEEPS), False)
        optimizer.step()

    updates = math.ceil(len(data.rows.train) / BATCH)
    sides = {"scikit-learn": learn_update, "rbms": other_update}
    peers = {name: updates * median_seconds(side, 21) for name, side in sides.items()}
    yield "PCD-20 epoch", epoch_seconds(continued(rbm, data, "paper"), data), peers


def linked_epoch(bm, rbm, data):
    """No peer has links, so this is set against our own RBM, at each recipe's RBM settings."""
    for recipe, settings in (("paper", {"batch_size": BATCH, "sites": 640}), ("tuned", {})):
        linked = epoch_seconds(continued(bm, data, recipe, **settings), data, epochs=1)
        restricted = epoch_seconds(continued(rbm, data, recipe), data, epochs=1)
        yield f"RBM epoch, {recipe}", restricted, {"Boltzmann machine": linked}


def rbms_log_z(peer, n_chains):
    """Its own function returns a bare number, so these are its steps, with the weights kept."""
    before = peer.independent_model()
    chains, log_weights = before.init_chains(n_chains), torch.zeros(n_chains)
    for after in interpolate_ebm(before, peer, torch.linspace(0, 1, 10_000)[1:]):
        log_weights, chains = update_weights_ais(before, after, chains, log_weights)
        before = after
    ratio, error, _ = summarise(log_weights.double())
    return ratio + peer.ref_log_z(), error


def log_z(path):
    """rbms anneals through 10,000 temperatures; we must then reach its error, checks included."""
    rbm, rows, found = published(path), gencomp.BinarizedMNIST("mnist").rows.train, []
    for their_chains, our_chains in ((100, 64), (400, 256)):
        started = now()
        value, error = rbms_log_z(BBRBM(*rbm.machine), their_chains)
        theirs, budget = now() - started, {"target_error": error, "chains": our_chains}
        ours = median_seconds(
            lambda b=budget: found.append(gencomp.log_partition(rbm, rows, **b)), 1
        )
        yield f"{found[-1]}, against {value:.2f} ± {error:.2f}", ours, {"rbms": theirs}
