"""The chain rule: exact on complete rows, and a sum over completions on the others."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.chunks import by_chunks, spread
from gencomp.common.draws import choose
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.families.autoregressive import gaps
from gencomp.families.autoregressive.conditionals import Network, log_conditionals
from gencomp.families.autoregressive.gaps import Completions
from gencomp.models.exact import with_observed
from gencomp.models.likelihood import Standing
from gencomp.partition.weights import log_mean_exp
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

WORK = 2**24  # multiplications for all the particles of a row, within these limits on their number
FEWEST_PARTICLES, MOST_PARTICLES = 16, 1024
STEP_WORK = 2000  # what a particle's draw and weight cost, in multiplications
CHECKED_ROWS, CHECK_RUNS = 64, 256  # the check shares the runs among the rows
TOLERANCE = 0.1  # nats that the mean may gain from more particles


class ChainRule(nn.Module):
    """p(x) = Π_i p(x_i | the variables before i).

    An estimate depends on the weights, the rows, `seed` and `effort`, and all of these are saved.
    """

    sizes: Tensor

    def __init__(self, schema: Schema, network: Network, seed: int) -> None:
        super().__init__()
        self.schema, self.network, self.seed, self.effort = schema, network, seed, 1.0
        self.row_width = len(schema) * (1 if schema.is_binary else max(schema.sizes))
        self.register_buffer("sizes", torch.tensor(schema.sizes), persistent=False)

    def memory(self) -> dict[str, Any]:
        return {"effort": self.effort}

    def recall(self, memory: dict[str, Any]) -> None:
        self.effort = memory["effort"]

    # Complete rows.

    def score(self, values: Tensor, dropout: float = 0.0) -> Tensor:
        """log p of the values (rows, variables), in one pass."""
        return log_conditionals(self.network(values, dropout), values).double().sum(dim=1)

    def _score_by_chunks(self, values: Tensor) -> Tensor:
        return by_chunks(self.score, values, self.network.pass_width)

    def log_prob(self, rows: Batch) -> Tensor:
        return self._score_by_chunks(rows.values)

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        nothing = self.sizes.new_zeros(1, len(self.sizes), dtype=torch.int16).expand(n, -1)
        return by_chunks(
            lambda part: gaps.filter_particles(self.network, part, 1, generator).values[:, 0].cpu(),
            Batch(nothing, nothing[:1].bool().expand(n, -1)),
            self.network.cursor_width,
        ).float()

    # Rows with gaps.

    @property
    def n_particles(self) -> int:
        """A row with no more completions than this has them all summed, exactly."""
        affordable = WORK // (self.network.multiplications + STEP_WORK * len(self.schema))
        return max(2, round(self.effort * min(MOST_PARTICLES, max(FEWEST_PARTICLES, affordable))))

    def marginal_log_prob(self, rows: Batch) -> Tensor:
        return self._log_sums(rows, self._generator(rows))

    def _log_sums(self, rows: Batch, generator: torch.Generator) -> Tensor:
        sums = rows.values.new_zeros(len(rows), dtype=torch.float64)
        return self._answer(lambda found: found.log_weights.logsumexp(dim=1), rows, sums, generator)

    def marginals(self, rows: Batch) -> Tensor:
        n_values = max(self.schema.sizes)

        def shares(found: Completions) -> Tensor:
            values = found.values.transpose(1, 2).long()
            weights = found.log_weights.softmax(dim=1).float()[:, None].expand(values.shape)
            return weights.new_zeros(*values.shape[:2], n_values).scatter_add_(2, values, weights)

        means = rows.values.new_zeros(*rows.shape, n_values, dtype=torch.float32)
        means = self._answer(shares, rows, means, self._generator(rows)).clamp_(max=1)
        return with_observed(means[:, :, 1] if self.schema.is_binary else means, rows, self.schema)

    def draw(
        self, rows: Batch, generator: torch.Generator, n_particles: int | None = None
    ) -> Tensor:
        def pick(found: Completions) -> Tensor:
            chosen = choose(found.log_weights.softmax(dim=1), generator)
            return found.values.take_along_dim(chosen[:, None, None], dim=1)[:, 0].float()

        drawn = torch.zeros_like(rows.values, dtype=torch.float32)
        return self._answer(pick, rows, drawn, generator, n_particles)

    def differentiable_log_prob(self, rows: Batch) -> Tensor:
        """With gaps, the gradient is the weighted mean of the completions' (Fisher's identity)."""
        if not rows.has_gaps:
            return self.log_prob(rows)

        def log_sum(found: Completions) -> Tensor:
            scores = self._score_by_chunks(found.values.flatten(0, 1)).view_as(found.log_weights)
            slopes = found.log_weights.softmax(dim=1) * (scores - scores.detach())
            return found.log_weights.logsumexp(dim=1) + slopes.sum(dim=1)

        sums = rows.values.new_zeros(len(rows), dtype=torch.float64)
        return self._answer(log_sum, rows, sums, self._generator(rows))

    @torch.no_grad()
    @single_precision()
    def standing(self, rows: Batch) -> Standing:
        """Repeat the estimates of some rows. Their spread gives the error, and pooling the check.

        The logarithm of an unbiased estimate is too low on average, and less so once pooled.
        """
        if not rows.has_gaps:
            return Standing()
        sizes = self.sizes.to(rows.values.device)
        counts = by_chunks(lambda part: gaps.count_completions(part, sizes), rows)
        if not len(estimated := (counts > self.n_particles).nonzero()[:, 0]):
            return Standing()
        checked = spread(rows[estimated], CHECKED_ROWS).to(self.sizes.device)
        n_runs = min(32, CHECK_RUNS // len(checked))
        repeated = checked.map(lambda tensor: tensor.repeat_interleave(n_runs, dim=0))
        runs = self._log_sums(repeated, self._generator(repeated)).view(-1, n_runs)
        weights = torch.ones(len(rows)) if rows.weights is None else rows.weights.cpu()
        shares = weights[estimated.cpu()] / rows.total_weight
        error = math.sqrt(float(runs.var(dim=1).mean()) * float(shares.square().sum()))
        gain = float(log_mean_exp(runs).mean() - runs.mean()) * float(shares.sum())
        failure = f"{n_runs} times the particles add {gain:.2f} nats; raise the effort"
        return Standing("estimate", failure=failure if gain > TOLERANCE else None, error=error)

    def _generator(self, rows: Batch) -> torch.Generator:
        return stream(self.seed, "query", rows.values.long(), rows.missing)

    def _answer(
        self,
        question: Callable[[Completions], Tensor],
        rows: Batch,
        answers: Tensor,
        generator: torch.Generator,
        n_particles: int | None = None,
    ) -> Tensor:
        """Fill in the `answers`, from all of a row's completions or else from particles."""
        n_particles = n_particles or self.n_particles

        def ask(part: Batch) -> Tensor:
            with torch.no_grad():
                if gaps.count_completions(part, self.sizes).max() > n_particles:
                    values, log_weights = gaps.filter_particles(
                        self.network, part, n_particles, generator
                    )
                else:
                    values, is_real = gaps.every_completion(part, self.sizes)
                    log_weights = is_real.double().log()
                    log_weights[is_real] = self._score_by_chunks(values[is_real])
            if part.values.requires_grad:
                values = part.values[:, None].where(~part.missing[:, None], values)
            return question(Completions(values, log_weights))

        counts = gaps.count_completions(rows, self.sizes)
        for group in (counts == 1, (counts > 1) & (counts <= n_particles), counts > n_particles):
            if group.any():
                most = int(counts[group].max().clamp(max=n_particles))
                answers[group] = by_chunks(ask, rows[group], most * self.network.cursor_width)
        return answers
