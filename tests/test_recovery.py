"""Each family recovers a known distribution, on held-out rows, in every space that it takes."""

import numpy as np
import pytest
from scipy import special, stats
from test_families import FAMILIES, GENERATIVE

import gencomp
from gencomp.families import family_named

SPACES = {
    "binary": [2] * 6,
    "categorical": [3, 4, 2, 5],
    "real": [0] * 4,
    "mixed": [0, 2, 3, 0],
}


class TwoClasses:
    """A latent class model. A real variable is at -5 or +5, so half its values are negative.

    If the first variable `tells` the class, this is a tree around it.
    """

    def __init__(self, sizes, apart=True, tells=False):
        def variable(size, second, slip=0.15):
            if not size:
                return stats.norm(10 * second - 5, 1)
            shares = np.r_[1 - slip, np.full(size - 1, slip / (size - 1))]
            return stats.rv_discrete(values=(range(size), np.roll(shares, second)))

        self.classes = [[variable(size, second) for size in sizes] for second in (0, int(apart))]
        for second, variables in enumerate(self.classes if tells else ()):
            variables[0] = variable(sizes[0], second, slip=0)

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        second = rng.random(n) < 0.5
        rows = [np.stack([v.rvs(size=n, random_state=rng) for v in c], 1) for c in self.classes]
        return np.where(second[:, None], rows[1], rows[0]), second

    def log_prob(self, rows):
        def terms(variable, values):
            return variable.logpdf(values) if hasattr(variable, "pdf") else variable.logpmf(values)

        joint = [sum(map(terms, variables, rows.T)) for variables in self.classes]
        return special.logsumexp(joint, axis=0) - np.log(2)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_known_distribution_is_recovered(name, space):
    family, options = family_named(name), GENERATIVE.get(name, {})
    if "real" not in family.kinds and 0 in SPACES[space]:
        with pytest.raises(gencomp.InputError, match="takes binary and categorical variables"):
            gencomp.fit(family(), TwoClasses(SPACES[space]).sample(50, 0)[0], space=space)
        return
    if name == "rat_classifier":
        options = options | {"learn_variance": True}
    truth = TwoClasses(SPACES[space], apart=name != "independent", tells=name == "tree")
    (train, labels), (test, _) = truth.sample(3000, 0), truth.sample(5000, 1)
    kinds = {"space": space, "categorical": [2] if space == "mixed" else None}
    model = gencomp.fit(family(**options), train, labels, recipe="quick", budget=150, **kinds)
    divergence = truth.log_prob(test).mean() - model.likelihood(test).mean
    assert abs(divergence) < 0.06  # its standard error is under 0.005
    if not SPACES[space][0]:
        test[:, 0], below = np.nan, test[:, -1] < 0
        assert float(model.marginals(test)[below, 0].mean()) == pytest.approx(-5, abs=0.5)
