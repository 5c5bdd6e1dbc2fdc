import math

import numpy as np
import pytest
import torch
from oracles import clustered_rows, log_unnormalised, random_machine

import gencomp
from gencomp import RBM, InputError
from gencomp.gibbs.cpu import rounding
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition import journal
from gencomp.partition.annealing import anneal, linear_schedule
from gencomp.partition.enumeration import exact_log_partition
from gencomp.partition.estimate import estimate_log_partition
from gencomp.partition.options import PartitionOptions
from gencomp.partition.paths import Tempering
from gencomp.partition.result import LogPartition
from gencomp.partition.weights import summarise
from gencomp.rows.batch import Batch

ROWS = clustered_rows(600, 40, n_clusters=4, noise=0.12)


@pytest.fixture(scope="module")
def trained():
    return gencomp.fit(RBM(n_hidden=8, epochs=60, learning_rate=0.02), ROWS)


def two_modes(lead, n=100, strength=1.0):
    """Independent coin flips, and a narrow all-on mode with `lead` more nats of mass."""
    weights = torch.full((n, 4), strength * 2.0)
    on = n * math.log1p(math.exp(8 * strength)) - n * math.log(2)
    return Machine(weights, torch.zeros(n), torch.full((4,), (lead - on) / 4))


@pytest.mark.parametrize("shape", [(1, 1), (6, 9), (9, 6)])
def test_enumeration_equals_brute_force(shape):
    machine = random_machine(*shape, scale=2)
    expected = float(log_unnormalised(machine).logsumexp(dim=0))
    found = gencomp.log_partition(RBM.from_weights(*machine))
    assert found.value == pytest.approx(expected, abs=1e-9)
    assert (found.kind, found.trusted, found.standard_error) == ("exact", True, 0)


def test_enumeration_in_blocks_with_a_wide_other_layer():
    machine = random_machine(2500, 9, scale=0.1).double()
    hidden = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 9)
    expected = (-machine.transposed().free_energy(hidden)).logsumexp(dim=0)
    assert exact_log_partition(machine) == pytest.approx(float(expected), abs=1e-6)


@pytest.mark.parametrize("base", ["balanced", "matched", "data", "uniform"])
def test_ais_is_within_five_thousandths_from_every_base(trained, base):
    options, truth = {"method": "ais", "base": base}, exact_log_partition(trained.machine)
    chains = 9000 if base == "balanced" else 18_000
    found = gencomp.log_partition(
        trained, ROWS, **options, steps=4000, chains=chains, reverse=False
    )
    assert found.value == pytest.approx(truth, abs=0.005) and 5 * found.standard_error <= 0.005
    checked = gencomp.log_partition(trained, ROWS, **options)
    assert checked.trusted and checked.lower_bound < truth


def test_simple_importance_sampling_misses_and_says_so(trained):
    runs = [gencomp.log_partition(trained, ROWS, method="sis", seed=seed) for seed in range(9)]
    truth = exact_log_partition(trained.machine)  # one run may come near it by luck
    assert np.median([abs(found.value - truth) for found in runs]) > 0.5
    assert all(not found.trusted and "effective sample size" in str(found) for found in runs)


def test_simple_importance_sampling_suffices_for_weak_weights():
    rbm = RBM.from_weights(*random_machine(10, 8, scale=0.1))
    found = gencomp.log_partition(rbm, method="sis", chains=5000)
    assert found.value == pytest.approx(
        exact_log_partition(rbm.machine), abs=5 * found.standard_error
    )
    assert found.trusted


def test_intervals_cover_the_truth():
    covered = trusted = 0
    for seed in range(120):  # 85% is then five standard errors below 95%
        rbm = RBM.from_weights(*random_machine(30, 10, scale=0.8, seed=seed))
        found = gencomp.log_partition(rbm, steps=200, seed=seed)
        truth = exact_log_partition(rbm.machine)
        assert found.lower_bound <= truth and found.standard_error <= 0.1
        covered += abs(found.value - truth) <= 1.96 * found.standard_error
        trusted += found.trusted
    assert covered >= 0.85 * 120 and trusted >= 0.9 * 120


@pytest.mark.parametrize("lead", [0.2, 1, 3, 30])
@pytest.mark.parametrize("base", ["balanced", "data"])
def test_a_mode_that_one_path_misses_is_untrusted_until_another_finds_it(lead, base):
    rbm, rows = RBM.from_weights(*two_modes(lead)), clustered_rows(200, 100, noise=0.5)
    truth = exact_log_partition(rbm.machine)
    alone = gencomp.log_partition(rbm, rows, base=base, steps=500)
    assert truth - alone.value > 0.5, "the mode is meant to be missed"
    assert alone.ess > 0.5 and not alone.trusted
    found = gencomp.log_partition(rbm, rows, method="ais", base=base, max_sweeps=2000)
    assert found.trusted and found.value == pytest.approx(truth, abs=0.1) and len(found.paths) > 1


@pytest.mark.parametrize("source", ["row", "chain"])
def test_a_mode_that_one_row_or_chain_leads_to_is_found(source, generator):
    weights, a, b = two_modes(lead=2)
    flipped = torch.rand(100, generator=generator) < 0.5  # so that no constant state is near it
    machine = Machine(weights * (1 - 2.0 * flipped[:, None]), a, b + weights[flipped].sum(dim=0))
    states = clustered_rows(500, 100, noise=0.5).to(torch.uint8)
    states[77] = ~flipped
    starts = (Batch(states), None) if source == "row" else (None, states)
    found = estimate_log_partition(machine, PartitionOptions(steps=500), *starts)
    assert exact_log_partition(machine) - found.value > 1.5
    assert "mean field bound exceeds" in str(found)


def test_rounded_weights_are_corrected_for(monkeypatch, generator):
    monkeypatch.setattr(rounding, "COARSEST_STEP", 1.0)
    monkeypatch.setattr(rounding, "SPAN_IN_STEPS", 40)
    machine = random_machine(8, 8)
    rounded = make_sampler(machine).sampled_machine()
    assert abs(exact_log_partition(rounded) - exact_log_partition(machine)) > 0.1
    base = Base(torch.zeros(8), torch.zeros(8))
    path = Tempering(machine, [base])
    run = anneal(path, path.start(80_000, generator), linear_schedule(100), 0)
    found = float(base.log_partition()) + summarise(run.log_weights).log_mean
    assert found == pytest.approx(exact_log_partition(machine), abs=0.02)


def test_an_interrupted_estimate_resumes_to_the_same_result(tmp_path, monkeypatch):
    machine, options = random_machine(12, 8), PartitionOptions(steps=200, chains=16)
    calls, advance = [], Tempering.__call__

    def counted(self, *arguments):
        calls.append(1)
        if len(calls) == limit:
            raise KeyboardInterrupt
        return advance(self, *arguments)

    monkeypatch.setattr(journal, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Tempering, "__call__", counted)
    limit = 0
    expected, whole = estimate_log_partition(machine, options), len(calls)
    limit = whole + whole // 2
    with pytest.raises(KeyboardInterrupt):
        estimate_log_partition(machine, options, folder=tmp_path)
    assert estimate_log_partition(machine, options, folder=tmp_path) == expected
    assert len(calls) == 2 * whole + 1 and not list(tmp_path.iterdir())


def test_the_budget_rises_to_meet_the_target_and_stops_at_the_cap(trained):
    options = {"method": "ais", "chains": 32, "target_error": 0.008}
    found = gencomp.log_partition(trained, ROWS, **options)
    assert found.standard_error <= 0.008 and found.budget["steps"] > 2000
    capped = gencomp.log_partition(trained, ROWS, **options, max_sweeps=900, sweeps=3)
    assert capped.budget["steps"] == 300


def test_repeats_are_reported_and_pooled(trained):
    found = gencomp.log_partition(trained, ROWS, steps=100, chains=20, repeats=3)
    assert len(set(found.repeats)) == 3
    assert found.value == pytest.approx(np.logaddexp.reduce(found.repeats) - math.log(3))


def test_without_the_reverse_check_the_same_estimate_is_untrusted(trained):
    checked, unchecked = (
        gencomp.log_partition(trained, ROWS, steps=300, reverse=reverse)
        for reverse in (True, False)
    )
    assert unchecked.value == checked.value and (checked.trusted, unchecked.trusted) == (
        True,
        False,
    )
    with pytest.raises(InputError, match="set steps too"):
        gencomp.log_partition(trained, reverse=False)


@pytest.mark.parametrize(
    ("fields", "trusted"),
    [
        ({"reverse": {"data": 9.75}}, True),
        ({"reverse": {"data": 9.6}}, False),
        ({"reverse": {"data": 10.4}}, False),
        ({"reverse": {"data": 10.5}, "standard_error": 0.2}, True),
        ({"reverse": {"data": math.nan}}, False),
        ({"bounds": {"mean field": 10.4}}, False),
        ({"bounds": {"mean field": 2.0}}, True),
        ({"ess": 0.09}, False),
        ({"best_row": 0.5}, False),
        ({"scouted": 16.0}, False),
        ({"reverse": {}}, False),
    ],
)
def test_trust(fields, trusted):
    result = LogPartition(10.0, method="ais", **{"reverse": {"data": 10.0}} | fields)
    assert result.trusted == trusted and bool(result.problems) != trusted


def test_log_z_is_kept_until_the_weights_change(tmp_path):
    rbm = RBM.from_weights(*random_machine(6, 4))
    found = gencomp.log_partition(rbm, steps=50)
    gencomp.save(rbm, tmp_path / "rbm.ckpt")
    assert rbm.likelihood(ROWS[:, :6]).log_z == gencomp.load(tmp_path / "rbm.ckpt").log_z == found
    rbm.weights.data[0, 0] += 1
    assert rbm.log_z is None
    assert rbm.likelihood(ROWS[:, :6]).log_z.value == exact_log_partition(rbm.machine)


def test_scores_that_rest_on_an_untrusted_estimate_warn(trained):
    gencomp.log_partition(trained, ROWS, method="sis")
    with pytest.warns(UserWarning, match="UNTRUSTED"):
        trained.log_prob(ROWS)


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match=r"\(visible, hidden\) = \(3, 2\)"):
        RBM.from_weights(np.zeros((2, 3)), np.zeros(3), np.zeros(2))
    with pytest.raises(InputError, match="too large to enumerate"):
        gencomp.log_partition(RBM.from_weights(*random_machine(60, 60)), method="exact")
