import pytest
import torch
from oracles import clustered_rows, fits, hide, log_unnormalised, posterior, random_machine, states

import gencomp
from gencomp import BM, RBM, InputError
from gencomp.partition.listing import Listing
from gencomp.partition.queries import are_cheap
from gencomp.rows.batch import Batch

either_links = pytest.mark.parametrize("links", [1, 2], ids=["hidden", "both"])


@pytest.fixture
def build(device):
    def build(links, n_hidden=12):
        machine = random_machine(5, n_hidden, scale=0.7, links=links)
        return BM.from_weights(*machine).to(device), log_unnormalised(machine)

    return build


@either_links
@pytest.mark.parametrize("base", ["balanced", "data"])
def test_log_z_by_enumeration_and_by_annealing(build, links, base):
    model, scores = build(links)
    exact = float(scores.logsumexp(dim=0))
    assert gencomp.log_partition(model).value == pytest.approx(exact, abs=1e-9)
    found = gencomp.log_partition(model, model.sample(500), method="ais", base=base)
    assert found.value == pytest.approx(exact, abs=0.02)
    assert found.trusted and exact - 0.5 < found.lower_bound <= exact


@either_links
def test_the_bound_lies_below_the_truth_and_the_estimate_on_it(build, links, never_listed):
    model, scores = build(links)
    truth, rows = scores.log_softmax(dim=0), states(5)
    bound, estimate = model.likelihood_bound(rows), model.likelihood(rows)
    assert (bound.kind, estimate.kind) == ("bound", "estimate")
    assert (bound.rows < truth).all() and bound.mean < truth.mean() - 0.1
    assert estimate.mean == pytest.approx(float(truth.mean()), abs=0.02)
    gencomp.log_partition(model, method="ais")
    assert model.likelihood_bound(rows).kind == "estimated bound"


@either_links
def test_a_small_hidden_layer_is_summed_exactly(build, links):
    model, scores = build(links, n_hidden=6)
    found = model.likelihood(states(5))
    assert found.kind == "exact"
    torch.testing.assert_close(found.rows, scores.log_softmax(dim=0))


@either_links
def test_samples_and_queries_on_missing_values(build, links, never_listed):
    model, scores = build(links)
    joint, rows = scores.softmax(dim=0), hide(clustered_rows(20, 5), 0.5)
    assert fits(model.sample(10_000), joint)
    assert fits(model.gibbs(torch.zeros(10_000, 5), sweeps=50, seed=0), joint)
    evidence, posteriors = map(torch.stack, zip(*(posterior(joint, r) for r in rows), strict=True))
    model.effort = 400
    torch.testing.assert_close(model.log_prob(rows), evidence.log(), atol=0.04, rtol=0)
    expected = (posteriors @ states(5)).float()
    torch.testing.assert_close(model.marginals(rows), expected, atol=0.02, rtol=0)


def test_without_links_every_figure_is_the_rbms(device):
    machine, rows = random_machine(8, 14), clustered_rows(30, 8)
    rbm = RBM.from_weights(*machine).to(device)
    model = BM.from_weights(*machine, torch.zeros(14, 14)).to(device)
    assert gencomp.log_partition(model).value == pytest.approx(gencomp.log_partition(rbm).value)
    for scores in (model.log_prob(rows), model.likelihood_bound(rows).rows):
        torch.testing.assert_close(scores, rbm.log_prob(rows), atol=1e-3, rtol=0)
    for query in ("reconstruct", "hidden_features"):
        torch.testing.assert_close(getattr(model, query)(rows), getattr(rbm, query)(rows))
    gappy = hide(rows, 0.4)
    model.effort = rbm.effort = 20
    torch.testing.assert_close(model.marginals(gappy), rbm.marginals(gappy), atol=0.03, rtol=0)


@pytest.mark.parametrize("options", [{"visible_links": True}, {"sites": 2}, {"persistent": False}])
def test_training_learns_and_keeps_the_links_symmetric(options):
    rows = clustered_rows(300, 9)
    model = gencomp.fit(BM(n_hidden=4, epochs=60, **options), rows, recipe="quick")
    baseline = gencomp.fit(gencomp.Independent(), rows).likelihood(rows).mean
    assert model.likelihood(rows).mean > baseline + 0.7
    _, _, _, *matrices = model.machine
    assert len(matrices) == 1 + model.options.visible_links
    for links in matrices:
        assert links.any() and torch.equal(links, links.T) and not links.diagonal().any()
    assert model.details()["norms"]["hidden_links"] == pytest.approx(float(matrices[0].norm()))


@pytest.mark.parametrize("links", [torch.ones(3, 3), torch.ones(3, 3).triu(1), torch.zeros(2, 2)])
def test_bad_links_are_refused(links):
    with pytest.raises(InputError, match="symmetric 3×3"):
        BM.from_weights(*random_machine(4, 3), links)


def test_a_few_rows_do_not_pay_for_listing_millions_of_hidden_states():
    rows = Batch(torch.zeros(3, 7, dtype=torch.uint8))
    assert are_cheap(Listing(random_machine(7, 12, links=1), rows), 1).all()
    assert not are_cheap(Listing(random_machine(7, 25, links=1), rows), 1).any()
