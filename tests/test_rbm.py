import math

import pytest
import torch
from lightning.pytorch import Callback
from oracles import (
    clustered_rows,
    fits,
    hide,
    log_unnormalised,
    posterior,
    random_machine,
    states,
)

import gencomp
from gencomp import RBM
from gencomp.data.given import as_splits
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Machine
from gencomp.models.recipes import Recipe
from gencomp.models.training import train
from gencomp.partition.balancing import rebalanced
from gencomp.partition.enumeration import ExactPhase, exact_log_partition

PAPER = Recipe.named("paper").presets["any"]["rbm"]


def far_apart_modes(lead, n=30):
    """Mostly off or mostly on, the second with `lead` more nats. Gibbs chains never cross."""
    return Machine(torch.full((n, 2), 2.0), torch.full((n,), -2.0), torch.full((2,), lead / 2 - n))


def share_on(machine):
    energies = machine.transposed().free_energy(torch.tensor([[0.0, 0.0], [1.0, 1.0]]))
    return float((-energies).softmax(dim=0)[1])


def test_marginals_and_incomplete_scores_converge_to_enumeration(never_listed):
    machine = random_machine(7, 5, scale=1.5)
    rbm, joint = RBM.from_weights(*machine), log_unnormalised(machine).softmax(dim=0)
    rows = hide(clustered_rows(20, 7), 0.5)
    evidence, posteriors = map(torch.stack, zip(*(posterior(joint, r) for r in rows), strict=True))
    errors = []
    for rbm.effort in (2, 200):
        marginals = (rbm.marginals(rows) - posteriors @ states(7)).abs().max()
        errors.append(torch.stack([marginals, (rbm.log_prob(rows) - evidence.log()).abs().max()]))
    assert (errors[0] < 0.08).all() and (errors[1] < 0.008).all()
    assert rbm.likelihood(rows).kind == "estimate"
    assert rbm.likelihood(rows.nan_to_num()).kind == "exact"


def test_samples_weigh_modes_that_gibbs_cannot_cross(never_listed):
    machine = far_apart_modes(lead=1.0)
    rbm = RBM.from_weights(*machine)
    assert rbm.gibbs(torch.zeros(100, 30), 1000, seed=0).mean() < 0.2
    on = rbm.sample(20_000).mean(dim=1) > 0.5
    assert float(on.float().mean()) == pytest.approx(share_on(machine), abs=0.03)


def test_gibbs_reaches_the_distribution():
    machine = random_machine(5, 4)
    ends = RBM.from_weights(*machine).gibbs(torch.zeros(20_000, 5), sweeps=30, seed=0)
    assert fits(ends, log_unnormalised(machine).softmax(dim=0))


def test_features_and_reconstruction():
    (weights, a, b), rows = random_machine(6, 4), clustered_rows(5, 6)
    rbm, hidden = RBM.from_weights(weights, a, b), (rows @ weights + b).sigmoid()
    torch.testing.assert_close(rbm.hidden_features(rows), hidden)
    torch.testing.assert_close(rbm.reconstruct(rows), (hidden @ weights.T + a).sigmoid())


def test_balancing_gives_modes_their_share_of_the_data(generator):
    machine = far_apart_modes(lead=4.0)
    on = torch.rand(4000, 1, generator=generator) < 0.3
    rows = (torch.rand(4000, 30, generator=generator) < 0.119) ^ on

    def nats_lost():
        share = share_on(machine)
        return 0.3 * math.log(0.3 / share) + 0.7 * math.log(0.7 / (1 - share))

    assert nats_lost() > 2
    for _ in range(3):
        machine = rebalanced(machine, rows, generator) or machine
    assert nats_lost() < 0.05  # the least that 1,024 chains each way can tell from noise


def test_balancing_leaves_a_balanced_machine_alone(generator):
    machine = random_machine(20, 10, scale=0.5)
    rows = RBM.from_weights(*machine).gibbs(torch.zeros(5000, 20), 100, seed=0)
    assert rebalanced(machine, rows, generator) is None


@pytest.mark.parametrize(
    "options", [{"persistent": False, "k": 3}, PAPER | {"epochs": 300, "learning_rate": 0.05}]
)
def test_other_trainings_learn(options):
    rows = clustered_rows(300, 12)
    baseline = gencomp.fit(gencomp.Independent(), rows).likelihood(rows).mean
    rbm = gencomp.fit(RBM(n_hidden=6, **options), rows, recipe="quick")
    assert rbm.likelihood(rows).mean > baseline + 1


def test_gradients_are_clipped_by_their_global_norm():
    options = PAPER | {
        "epochs": 1,
        "batch_size": 300,
        "weight_decay": 0,
        "clip_norm": 0.01,
        "learning_rate": 1,
    }
    rbm, data = RBM(n_hidden=6, **options), as_splits(clustered_rows(300, 12))
    rbm.prepare(data)
    before = torch.nn.utils.parameters_to_vector(rbm.parameters())
    train(rbm, data)
    moved = torch.nn.utils.parameters_to_vector(rbm.parameters()).cpu() - before
    assert float(moved.norm()) == pytest.approx(0.01, rel=1e-3)


def test_the_validation_curve_follows_the_true_log_z():
    gaps = []

    class Watch(Callback):
        def on_validation_end(self, trainer, model):
            gaps.append(model._fitting.annealing.log_z - exact_log_partition(model.machine))

    class Watched(RBM):
        def configure_callbacks(self):
            return [*super().configure_callbacks(), Watch()]

    rows = clustered_rows(3000, 130, n_clusters=8, noise=0.3)
    gencomp.fit(Watched(n_hidden=15, epochs=10, batch_size=25), rows, validation=rows[:100])
    assert len(gaps) == 10 and 0 < max(map(abs, gaps)) < 1


@pytest.mark.parametrize(("n_hidden", "links"), [(3, 0), (7, 0), (7, 1)])
def test_the_exact_gradient_is_that_of_log_z(n_hidden, links):
    machine = random_machine(5, n_hidden, links=links)
    leaves = machine.map(lambda tensor: tensor.clone().requires_grad_())
    log_unnormalised(leaves).logsumexp(dim=0).backward()
    nothing = Phase(torch.zeros(1, machine.state_width), torch.zeros(1, n_hidden))
    found = loss_gradient(machine, nothing, ExactPhase(machine)(machine), None)
    for own, leaf in zip(found, leaves, strict=True):
        is_links = own is found.hidden_links
        torch.testing.assert_close(own.triu(1) if is_links else own, leaf.grad, atol=1e-5, rtol=0)


def test_the_exact_gradient_gives_far_apart_modes_their_shares(generator):
    on = torch.arange(1000)[:, None] < 200
    rows = (torch.rand(1000, 30, generator=generator) < 0.02) ^ on
    rbm = gencomp.fit(RBM(n_hidden=2), rows)
    assert rbm.options.exact_gradient and not rbm.options.balancing_rounds
    for drawn in (rbm.sample(2000), rbm.chain_rows):
        assert float((drawn.float().mean(dim=1) > 0.5).float().mean()) == pytest.approx(
            0.2, abs=0.1
        )


def test_copies_start_independent_and_learn_that_values_exclude_each_other(generator):
    rows = torch.eye(3)[torch.randint(3, (1500, 4), generator=generator)].flatten(1)
    options = {"n_hidden": 12, "copies": 1, "collapsed_sweeps": 1, "n_chains": 64}
    rbm = RBM(**options, weight_scale=1e-6)
    rbm.prepare(as_splits(rows))
    baseline = gencomp.fit(gencomp.Independent(), rows).likelihood(rows).mean
    assert rbm.likelihood(rows).mean == pytest.approx(baseline, abs=1e-4)
    rbm = gencomp.fit(RBM(**options, epochs=60, learning_rate=0.15, weight_decay=0), rows)
    assert rbm.likelihood(rows).mean > -4 * math.log(3) - 0.8 > baseline + 2


@pytest.mark.parametrize("family", [RBM, gencomp.BM, gencomp.Pairwise])
def test_a_small_table_gets_few_updates_and_a_short_search(family):
    model, data = family(), as_splits(clustered_rows(300, 17))
    problem = model.problem(data, Recipe.named("tuned"), 1200)
    options, search = model.resolve(problem), model.search(problem)
    assert (options.epochs, options.batch_size, options.patience) == (80, 300, None)
    assert search[0] == {} and len({str(family(**own).resolve(problem)) for own in search}) == 4
