import math

import numpy as np
import pytest
import torch
from oracles import batch, circuit_values, clustered_rows, fits, hide, posterior, states

import gencomp
from gencomp import Circuit, InputError, Leaves, Sums
from gencomp.circuits import information
from gencomp.circuits.deep import bisection_tree, chow_liu_tree
from gencomp.circuits.regions import check, children_first, count_parameters
from gencomp.circuits.shallow import paper_spn, rat_spn
from gencomp.circuits.splitting import learned_splits, random_split, spatial_split, spectral_split
from gencomp.common.seeds import stream

N = 7
CODES = batch(clustered_rows(200, N))


def splits(kind, n=2):
    affinity = information.conditional_information(CODES)
    make = {
        "random": random_split,
        "spatial": lambda generator: spatial_split((1, N), generator),
        "learned": lambda _: spectral_split(affinity),
    }[kind]
    return [make(stream(index)) for index in range(n)]


def shared_regions():
    """Two partitions of one region over the same four quadrants: a graph that is no tree."""
    a, b, c, d = (Leaves(scope, 3) for scope in ([0, 1], [2, 3], [4], [5, 6]))
    pairs = [Sums([pair], 2, outer=True) for pair in ([a, b], [c, d], [a, c], [b, d])]
    return Sums([pairs[:2], pairs[2:]], 1)


GRAPHS = {
    **{
        f"spn {kind}": lambda kind=kind: paper_spn(N, splits(kind), 4, 3)
        for kind in ("random", "spatial", "learned")
    },
    **{
        f"deep {kind}": lambda kind=kind: bisection_tree(np.ones(N), splits(kind)[0], 2).circuit(4)
        for kind in ("random", "spatial", "learned")
    },
    "quad": lambda: bisection_tree(np.ones(N), splits("spatial")[0], 1, quad=True).circuit(3),
    "chow-liu": lambda: chow_liu_tree(information.mutual_information(CODES)).circuit(4),
    "rat": lambda: rat_spn(N, splits("random", 3), 2, 4, 5, 1),
    "shared regions": shared_regions,
    "wide": lambda: paper_spn(N, splits("random", 1), 2, 7),  # whole blocks of counts, and a rest
}


def with_random_values(root):
    generator = stream("values")
    for region in children_first(root):
        if isinstance(region, Leaves):
            shape = (region.width, len(region.variables))
            region.probabilities = (2 * torch.randn(shape, generator=generator)).double().sigmoid()
        else:
            logits = torch.randn(region.width, region.fan_in, generator=generator)
            region.weights = (1.5 * logits).double().softmax(dim=1)
    return root


@pytest.fixture(params=GRAPHS)
def root(request):
    return with_random_values(GRAPHS[request.param]())


@pytest.fixture
def circuit(root, device):
    return Circuit.from_regions(root).to(device)


@pytest.fixture
def rows():
    complete = clustered_rows(70, N).double()
    return torch.cat([hide(complete, 0.5), complete[:2], torch.full((1, N), torch.nan)])


def test_probabilities_and_marginals_equal_enumeration(circuit, root, rows):
    joint = circuit_values(root, states(N))[:, 0]
    assert check(root) == N and circuit.n_parameters == count_parameters(root)
    assert joint.sum() == pytest.approx(1)
    evidence, posteriors = map(
        torch.stack, zip(*(posterior(joint, row) for row in rows), strict=True)
    )
    torch.testing.assert_close(circuit.log_prob(rows), evidence.log(), atol=1e-5, rtol=0)
    torch.testing.assert_close(
        circuit.marginals(rows).double(), posteriors @ states(N), atol=1e-5, rtol=0
    )


def test_samples_fit(circuit, root):
    joint = circuit_values(root, states(N))[:, 0]
    assert fits(circuit.sample(30_000), joint)
    row = torch.tensor([1, torch.nan, torch.nan, 0, torch.nan, torch.nan, torch.nan])
    assert fits(circuit.sample(20_000, given=row[None]), posterior(joint, row)[1])


def test_max_product_attains_the_best_single_path(circuit, root, rows):
    completed = circuit.max_product(rows).double()
    assert ((completed == rows) | rows.isnan()).all()
    found, best = (circuit_values(root, x, torch.amax) for x in (completed, rows))
    torch.testing.assert_close(found, best, rtol=1e-5, atol=0)


def test_gradient_from_expected_counts_equals_autograd(circuit, root, rows):
    logits = []
    for region in children_first(root):
        if isinstance(region, Leaves):
            logits.append(region.probabilities.logit().requires_grad_())
            region.probabilities = logits[-1].sigmoid()
        else:
            logits.append(region.weights.log().requires_grad_())
            region.weights = logits[-1].softmax(dim=1)
    circuit_values(root, rows).log().sum().backward()
    counts, _ = circuit.e_step(batch(rows).to(circuit.device))
    gradients = circuit.parametrisation.gradient(
        counts, circuit.passes.table, circuit.leaf_logits.detach()
    )
    leaves, sums = (gradient.cpu() for gradient in gradients)
    for region, at, own in zip(
        children_first(root), circuit.layout.table_starts, logits, strict=True
    ):
        found = leaves[at // 2 :] if isinstance(region, Leaves) else sums[at - 2 * len(leaves) :]
        torch.testing.assert_close(
            found[: own.numel()].double(), own.grad.flatten(), atol=1e-4, rtol=0
        )


def test_reconstruction_weights_leaf_means_by_their_posterior(circuit, root):
    rows = clustered_rows(1, N).double()
    leaves = [region for region in children_first(root) if isinstance(region, Leaves)]
    expected = torch.zeros(N, dtype=torch.float64)
    for leaf in leaves:
        leaf.probabilities.requires_grad_()
    circuit_values(root, rows).log().sum().backward()
    for leaf in leaves:
        p, x = leaf.probabilities.detach(), rows[0, list(leaf.variables)]
        flows = leaf.probabilities.grad * (p - (1 - x))  # as ∂ log p / ∂μ = flow / (μ - (1 - x))
        expected[list(leaf.variables)] += (flows * p).sum(dim=0)
    torch.testing.assert_close(circuit.reconstruct(rows)[0].double(), expected, atol=1e-5, rtol=0)


def test_equation_36():
    x1, x2 = Leaves([0], 2, [[0.6], [0.9]]), Leaves([1], 2, [[0.3], [0.2]])
    circuit = Circuit.from_regions(Sums([[x1, x2]], 1, outer=True, weights=[[0.5, 0.2, 0, 0.3]]))
    found = circuit.log_prob([[1, 0], [1, math.nan], [math.nan, math.nan]]).exp()
    full = 0.5 * 0.6 * 0.7 + 0.2 * 0.6 * 0.8 + 0.3 * 0.9 * 0.8
    assert found.tolist() == pytest.approx([full, 0.69, 1], abs=1e-6)


def test_hand_built_zeros_and_tiny_probabilities_are_used_as_given(root, rows, generator, tmp_path):
    for region in children_first(root):
        if isinstance(region, Leaves):
            kind = torch.rand(region.probabilities.shape, generator=generator)
            extremes = torch.tensor([0, 1e-20, 1]).double()[(kind * 10).long().clamp(max=2)]
            region.probabilities = region.probabilities.where(kind > 0.3, extremes)
        else:
            region.weights *= region.weights >= region.weights.median(dim=1, keepdim=True).values
            region.weights /= region.weights.sum(dim=1, keepdim=True)
    gencomp.save(Circuit.from_regions(root), tmp_path)
    circuit, joint = gencomp.load(tmp_path), circuit_values(root, states(N))[:, 0]
    evidence, posteriors = map(torch.stack, zip(*(posterior(joint, r) for r in rows), strict=True))
    torch.testing.assert_close(circuit.log_prob(rows), evidence.log(), atol=1e-4, rtol=0)
    rows, expected = rows[evidence > 0], posteriors[evidence > 0] @ states(N)
    torch.testing.assert_close(circuit.marginals(rows).double(), expected, atol=1e-5, rtol=0)
    assert fits(circuit.sample(20_000), joint)
    completed = circuit.max_product(rows).double()
    found, best = (circuit_values(root, x, torch.amax) for x in (completed, rows))
    torch.testing.assert_close(found, best, rtol=1e-4, atol=0)


def test_nothing_is_conditioned_on_an_impossible_row():
    circuit = Circuit.from_regions(Leaves([0, 1], 1, [[0.0, 0.5]]))
    assert circuit.log_prob([[1, 0], [0, 1]]).exp().tolist() == [0, 0.5]
    with pytest.raises(InputError, match="probability 0"):
        circuit.marginals([[1, math.nan]])


def test_wrong_offsets_never_reach_a_kernel(tmp_path):
    gencomp.save(Circuit.from_regions(with_random_values(shared_regions())), tmp_path)
    whole, rng = torch.load(tmp_path / "model.ckpt"), np.random.default_rng(0)
    for _ in range(200):
        state = {name: tensor.clone() for name, tensor in whole["state_dict"].items()}
        table = state[
            f"distribution.layout_{rng.choice(['regions', 'partitions', 'children', 'variables'])}"
        ]
        table.view(-1)[rng.integers(table.numel())] += rng.choice([-(2**40), -3, 2, 99, 2**40])
        torch.save(whole | {"state_dict": state}, tmp_path / "model.ckpt")
        with pytest.raises(InputError, match="does not fit its model"):
            gencomp.load(tmp_path)


def test_thousands_of_unlikely_values_do_not_underflow():
    factors = [
        Sums([[Leaves([i], 2, [[0.001], [0.999]])]], 2, weights=np.eye(2) * 0.98 + 0.01)
        for i in range(3000)
    ]
    circuit = Circuit.from_regions(Sums([factors], 1))
    row = torch.arange(3000)[None] % 2
    expected = 1500 * math.log(0.01098 * 0.98902)
    assert float(circuit.log_prob(row)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (Sums([[Leaves([0, 1], 1), Leaves([1], 1)]], 1), "Not decomposable"),
        (Sums([[Leaves([0], 1)], [Leaves([1], 1)]], 1), "Not complete"),
        (Sums([[Leaves([0], 2), Leaves([1], 3)]], 1), "one width"),
        (Sums([[Leaves([0, 2], 2)]], 1), "skips"),
        (Sums([[Leaves([0], 2)]], 1, weights=[[0.5, 0.6]]), "add up to 1"),
        (Sums([[Leaves([0], 2)]], 2), "width of 1"),
    ],
)
def test_invalid_circuits_are_refused(root, message):
    with pytest.raises(InputError, match=message):
        Circuit.from_regions(root)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 1), (3, 5), (9, 4), (5, 5, 3), (28, 28)])
def test_every_graph_is_valid_for_any_shape(shape):
    n = math.prod(shape)
    codes = batch(clustered_rows(50, n))
    learned = spectral_split(information.conditional_information(codes))
    for split in (
        random_split(stream()),
        spatial_split(shape, stream()),
        spatial_split(shape),
        learned,
    ):
        tree = bisection_tree(information.entropies(codes), split, 4, quad=True)
        assert count_parameters(tree.circuit(5)) == tree.n_parameters(5)
        for root in (paper_spn(n, [split], 4, 2), rat_spn(n, [split], 9, 2, 3, 1), tree.circuit(5)):
            assert check(root) == n
    assert check(chow_liu_tree(information.mutual_information(codes)).circuit(2)) == n


def test_spatial_leaves_are_shifted_seven_by_seven_patches():
    hidden_counts = set()
    for seed in range(20):
        root = paper_spn(784, [spatial_split((28, 28), stream(seed))], 4, 1)
        for leaf in (r for r in children_first(root) if isinstance(r, Leaves)):
            for places in map(set, np.divmod(leaf.variables, 28)):
                assert any(places == {(start + i) % 28 for i in range(7)} for start in places)
        left = (torch.arange(784) % 28) < 14
        regions = Circuit.from_regions(root).leaf_regions()
        hidden_counts.add((sum(bool(left[scope].all()) for scope in regions), len(regions)))
    assert hidden_counts == {(4, 16), (8, 16)}


@pytest.mark.parametrize("largest_decomposed", [12, 11])
def test_learned_graphs_find_shuffled_groups(largest_decomposed, monkeypatch):
    monkeypatch.setattr("gencomp.circuits.splitting.LARGEST_DECOMPOSED", largest_decomposed)
    groups = [clustered_rows(2000, 6, n_clusters=4, seed=seed) for seed in (1, 2)]
    order = torch.randperm(12, generator=stream())
    codes = batch(torch.cat(groups, dim=1)[:, order])
    half, _ = spectral_split(information.conditional_information(codes))(np.arange(12), 0, 1)
    assert len(set((order[half] < 6).tolist())) == 1


@pytest.mark.parametrize("name", ["mutual_information", "conditional_information"])
def test_wide_data_is_worked_through_in_bands(name, generator, monkeypatch):
    sizes = torch.tensor([2, 4, 3, 2, 2, 5, 2])
    codes = batch(hide((torch.rand(300, N, generator=generator) * sizes).floor(), 0.1))
    whole = getattr(information, name)(codes)
    for constant, value in {"BAND": 4, "CELLS_IN_CACHE": 40, "MOST_IN_DOUBLE": 1}.items():
        monkeypatch.setattr(information, constant, value)
    assert getattr(information, name)(codes) == pytest.approx(whole, abs=1e-5)


def test_replicas_of_wide_data_share_learned_graphs(monkeypatch):
    monkeypatch.setattr("gencomp.circuits.splitting.MOST_WORK", 2 * N**3)
    splits = list(learned_splits(5, batch(clustered_rows(50, N)), seed=0))
    assert (len(splits), len(set(splits))) == (5, 2)


def test_chow_liu_recovers_a_chain(generator):
    chain = (torch.rand(3000, 8, generator=generator) < 0.15).cumsum(dim=1) % 2
    tree = chow_liu_tree(information.mutual_information(batch(chain)))
    for (variable,), parent in zip(tree.variables[1:], tree.parents[1:], strict=True):
        assert abs(variable - tree.variables[parent][0]) == 1


def test_an_ensemble_trains_each_replica_on_all_rows():
    model = gencomp.DeepSPN(region_graph="chow_liu", n_replicas=3, width=2, epochs=1)
    counts, _ = gencomp.fit(model, clustered_rows(50, N)).e_step(CODES.to(model.device))
    leaves = counts[: model.layout.n_leaf_entries]
    assert float(leaves.sum()) == pytest.approx(3 * CODES.values.numel(), rel=1e-5)
