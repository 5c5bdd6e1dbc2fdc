"""Whether a trusted figure is right, on seeded machines whose answers can be enumerated.

python experiments/trust.py [FIRST LAST]    # seeds 0 to 199

A machine is one to three independent blocks, with their units shuffled together. Each block is
enumerated here, and gencomp is not told of them, so with several it has to anneal.
"""

import itertools
import sys
import time
import warnings

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp

import gencomp
from gencomp.common.progress import quietly

KINDS = ("rbm", "hidden links", "rbm", "all links")
SHAPES = {"rbm": (30, 9), "hidden links": (12, 9), "all links": (8, 6)}
SCALES = (0.5, 1, 2, 4, 8, 20, 100)  # the weights' standard deviation
MISSING = (0, 0.3, 0.7, 0.95, 0.5)
N_ROWS = 12


def states(n):
    return np.array(list(itertools.product((0.0, 1.0), repeat=n)))


class Block:
    """A mixture of products, with a component for each state of the units that are listed."""

    def __init__(self, kind, scale, rng):
        def links(n, is_linked):
            upper = np.triu(rng.normal(size=(n, n)) * scale * is_linked, 1)
            return upper + upper.T

        n_visible, n_hidden = SHAPES[kind]
        self.W = rng.normal(size=(n_visible, n_hidden)) * scale
        self.V, self.U = links(n_hidden, kind != "rbm"), links(n_visible, kind == "all links")
        self.a = rng.normal(size=n_visible) - (self.W.sum(1) + self.U.sum(1)) / 2
        self.b = rng.normal(size=n_hidden) - (self.W.sum(0) + self.V.sum(0)) / 2
        h = states(n_hidden)
        own, field = h @ self.b + (h @ self.V * h).sum(1) / 2, self.a + h @ self.W.T
        if kind == "all links":
            v = states(n_visible)
            masses = logsumexp(own + v @ field.T, 1) + (v @ self.U * v).sum(1) / 2
            field = 1e6 * (2 * v - 1)
        else:
            masses = own + np.logaddexp(0, field).sum(1)
        self.log_shares, self.field = masses - logsumexp(masses), field

    def sample(self, n, rng):
        chosen = rng.choice(len(self.field), n, p=np.exp(self.log_shares))
        return (rng.random((n, len(self.a))) < expit(self.field[chosen])).astype(float)

    def answers(self, x):
        on, off = -np.logaddexp(0, -self.field), -np.logaddexp(0, self.field)
        terms = self.log_shares + (x == 1) @ on.T + (x == 0) @ off.T
        log_p = logsumexp(terms, 1)
        return log_p, np.exp(terms - log_p[:, None]) @ expit(self.field)


def case(seed):
    rng = np.random.default_rng(seed)
    kind, scale, missing = KINDS[seed % 4], SCALES[seed % 7], MISSING[seed % 5]
    blocks = [Block(kind, scale, rng) for _ in range(1 + seed % 3)]
    # Half the rows are the model's own, and half are coin flips.
    parts = [np.vstack([b.sample(N_ROWS // 2, rng) for _ in range(2)]) for b in blocks]
    for x in parts:
        x[N_ROWS // 2 :] = rng.integers(0, 2, x[N_ROWS // 2 :].shape)
        x[rng.random(x.shape) < missing] = np.nan
    log_p, means = zip(*map(Block.answers, blocks, parts), strict=True)
    W, V, U = (block_diag(*(getattr(b, name) for b in blocks)) for name in "WVU")
    a, b = (np.concatenate([getattr(b, name) for b in blocks]) for name in "ab")
    v, h = rng.permutation(len(a)), rng.permutation(len(b))
    tensors = W[v][:, h], a[v], b[h], V[h][:, h], U[v][:, v]
    family, n = {"rbm": (gencomp.RBM, 3), "hidden links": (gencomp.BM, 4)}.get(
        kind, (gencomp.BM, 5)
    )
    name = f"{kind}, {len(a)}×{len(b)}, weights {scale}, {missing:.0%} missing"
    x, means = np.hstack(parts)[:, v], np.hstack(means)[:, v]
    return name, family.from_weights(*tensors[:n]), x, sum(log_p), means


def outcome(seed):
    name, model, x, log_p, means = case(seed)
    started, gaps = time.process_time(), np.isnan(x)
    with quietly(), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        found, marginals = model.likelihood(x), model.marginals(x).numpy()
    error, slip = (
        found.mean - log_p.mean(),
        np.abs(marginals - means)[gaps].sum() / max(1, gaps.sum()),
    )
    tolerance = max(0.3, 3 * np.hypot(found.log_z_error, found.standing.error))
    says_so = any("UNTRUSTED" in str(warning.message) for warning in warned)
    print(
        f"{seed} {name}: off by {error:+.3f}, marginals by {slip:.3f}{' (untrusted)' * says_so}, "
        f"{time.process_time() - started:.1f} s; {found.standing}",
        flush=True,
    )
    return found.kind == "exact", found.trusted, abs(error), tolerance, not says_so, slip


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:] or (0, 199))
    columns = zip(*map(outcome, range(first, last + 1)), strict=True)
    is_exact, trusted, errors, tolerances, vouched, slips = map(np.array, columns)
    print(
        f"Of {len(errors)} likelihoods, {is_exact.sum()} are exact and {trusted.sum()} trusted. "
        f"Of those, {(errors > tolerances)[trusted].sum()} are beyond their tolerance, and the "
        f"largest error is {errors[trusted].max():.3f}.\n"
        f"Marginals pass their check for {vouched.sum()}, with a mean error of at most "
        f"{slips[vouched].max():.3f}."
    )
