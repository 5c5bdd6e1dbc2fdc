"""Products over variables of any kind, alone or mixed."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gencomp.circuits.features import Features
from gencomp.common.chunks import chunks
from gencomp.common.draws import choose
from gencomp.models.exact import Exact
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

LEAST_COUNT = 1e-10
NEGLIGIBLE = 1e-20  # responsibilities; smaller ones would be slow denormals in a product
MOST_IN_DOUBLE = 5000  # parameters; latent classes are compared to a hundredth of a nat in all


class Products(Exact):
    """p(x) = Σ_k π_k Π_i p_ki(x_i), where each p_ki is categorical or Gaussian.

    The logarithm of a product is linear in the rows' `Features`, so scores and counts are matrix
    products.
    """

    takes_weights = True
    log_weights: Tensor

    def __init__(self, schema: Schema, n_products: int, alpha: float) -> None:
        super().__init__(schema)
        self.features, self.alpha = Features(schema, unit_variance=False), alpha
        groups = zip(self.features.counts, self.features.families, strict=True)
        shapes = [(n_products, count, family.n_parameters) for count, family in groups]
        is_small = sum(map(math.prod, shapes)) <= MOST_IN_DOUBLE
        dtype = torch.float64 if is_small else torch.float32
        self.leaves = nn.ParameterList(torch.zeros(shape, dtype=dtype) for shape in shapes)
        self.register_buffer("log_weights", torch.zeros(n_products, dtype=dtype))
        self.row_width = max(n_products, int(self.features.widths.sum()))

    def _tables(self) -> tuple[Tensor, Tensor]:
        """(products, features): their means, and their coefficients in the log-density."""
        pairs = zip(self.features.families, self.leaves, strict=True)
        means, log2s = zip(*(family.table(leaves) for family, leaves in pairs), strict=True)
        return self.features.join(means), self.features.join(log2s) * math.log(2)

    def _expanded(self, rows: Batch) -> Tensor:
        return self.features.expand(rows).to(self.log_weights)

    def _joint(self, features: Tensor, coefficients: Tensor) -> Tensor:
        return torch.addmm(self.log_weights.log_softmax(dim=0), features, coefficients.T)

    def _pieces(self, rows: Batch) -> Iterable[tuple[Tensor, Tensor | float, Tensor | None]]:
        """Each piece's features, what turns their density into the rows', and their weights."""
        pieces = chunks(rows, self.row_width)
        return ((self._expanded(p), self.features.log_factor(p), p.weights) for p in pieces)

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Counts (products, 1 + features) of rows and features; and log p."""
        coefficients, log_probs = self._tables()[1], []
        counts = coefficients.new_zeros(len(coefficients), 1 + coefficients.shape[1]).double()
        for features, log_factor, weights in self._pieces(batch):
            joint = self._joint(features, coefficients)
            log_prob = joint.logsumexp(dim=1, keepdim=True)
            shares = joint.sub_(log_prob).clamp_(min=math.log(NEGLIGIBLE)).exp_()
            if weights is not None:
                shares *= weights[:, None]
            counts[:, 0] += shares.sum(dim=0)
            counts[:, 1:] += shares.T @ features
            log_probs.append(log_prob[:, 0].double() + log_factor)
        return counts, torch.cat(log_probs)

    def fit_leaves(self, sums: Tensor, alpha: float) -> None:
        """The likeliest leaves for these (products, features), with α pseudo-counts."""
        groups = zip(self.features.families, self.leaves, self.features.split(sums), strict=True)
        for family, leaves, counts in groups:
            pseudo_counts = max(alpha, LEAST_COUNT) * counts.new_tensor(family.neutral)
            leaves.copy_(family.fitted(counts + pseudo_counts))

    def log_prob(self, rows: Batch) -> Tensor:
        joint = self._joint(self._expanded(rows), self._tables()[1])
        return joint.double().logsumexp(dim=1) + self.features.log_factor(rows)

    differentiable_log_prob = log_prob

    def _posterior(self, rows: Batch) -> Tensor:
        return self._joint(self._expanded(rows), self._tables()[1]).softmax(dim=1)

    def reconstruct(self, rows: Batch) -> Tensor:
        return self.features.summarise((self._posterior(rows) @ self._tables()[0]).float())

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        chosen = choose(self._posterior(rows).float(), generator)
        return self.features.pick(self._tables()[0].float()[chosen], generator)

    def max_product(self, rows: Batch) -> Tensor:
        means, coefficients = self._tables()
        joint = self._joint(self._expanded(rows), coefficients)
        groups = zip(self.features.members(), self.features.split(coefficients), strict=True)
        for (family, members), part in groups:
            joint += rows.missing[:, members].to(joint) @ family.peaks(part).T
        return self.features.pick(means.float()[joint.argmax(dim=1)])
