"""The one search: a family's size, then its smoothing, then its length, on validation alone.

Sizes and smoothings are tried at a quarter of the training, so a hopeless one costs little. Only
the best is trained in full. Each step follows from scores and never from the clock, so the choice
is the same however many workers share the candidates.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

STEP = 4  # between neighbouring sizes, and lengths
MOST_SHORTENING = STEP**3
LEAST_SLACK, NOISE = 5e-4, 0.09  # as shares of the score; the second for a single value


def slack_for(n_values: int) -> float:
    """The share of a score on so many validation values below which a gain counts as none."""
    return max(LEAST_SLACK, NOISE / math.sqrt(n_values))


class Candidate(NamedTuple):
    budget: int | None  # None for the recipe's own sizes
    variation: int = 0  # a place in the family's `search`
    shortening: int = STEP  # what its epochs are divided by


class Outcome(NamedTuple):
    trusted: bool  # an untrusted figure tends to flatter, so it loses to every trusted one
    validation: float
    parameters: int

    def beats(self, other: "Outcome", slack: float) -> bool:
        return self[:2] > (other.trusted, other.validation + slack * abs(other.validation))


@dataclass
class Search:
    """It starts from `budgets`, and goes on to other sizes within `bounds`, if there are any.

    Its caller enters each round's outcomes in `tried` before asking for the next: None for a
    candidate that could not be fitted.
    """

    budgets: list[int | None]
    bounds: tuple[int, int] | None = None
    n_variations: int = 1
    slack: float = LEAST_SLACK
    tried: dict[Candidate, Outcome | None] = field(default_factory=dict)
    chosen: Candidate | None = None

    @property
    def expected(self) -> list[int]:
        """The shortenings of the candidates that it will probably try."""
        n_short = len(self.budgets) + 2 * bool(self.bounds) + self.n_variations - 1
        return [STEP] * n_short * (n_short > 1) + [1]

    @property
    def is_at_limit(self) -> bool:
        """Whether a larger size might have done better still."""
        return bool(self.bounds and self.chosen and self.chosen.budget == self.bounds[1])

    def rounds(self) -> Iterator[list[Candidate]]:
        """The candidates of a round can be tried side by side."""
        best: Candidate | None = Candidate(self.budgets[0])
        if len(self.expected) > 1:
            yield from self._sizes()
            yield from self._variations(self._best_size() or Candidate(self.budgets[-1]))
            best = self._best(sorted(self.tried, key=lambda own: own.budget or 0))
        if best:
            yield from self._lengths(best)

    def _sizes(self) -> Iterator[list[Candidate]]:
        yield [*map(Candidate, self.budgets)]
        if not self.bounds:
            return
        least, most = self.bounds
        while budget := self._larger(most) or self._smaller(least):
            yield [Candidate(budget)]
        if (best := self._best_size()) and (side := self._best(self._neighbours(best))):
            yield [Candidate(math.isqrt((best.budget or 0) * (side.budget or 0)))]

    def _variations(self, size: Candidate) -> Iterator[list[Candidate]]:
        others = [size._replace(variation=place) for place in range(1, self.n_variations)]
        yield others
        if (best := self._best([size, *others])) and best.variation and self.bounds:
            # Better smoothing may afford a larger model.
            yield [best._replace(budget=min(STEP * (best.budget or 0), self.bounds[1]))]

    def _lengths(self, best: Candidate) -> Iterator[list[Candidate]]:
        """Shorter training smooths too, and needs no validation rows to repeat."""
        lengths = [best._replace(shortening=1)]
        yield lengths
        lengths = [*lengths, best] if best in self.tried else lengths
        self.chosen = self._best(lengths)
        while self.chosen == lengths[-1] and STEP <= lengths[-1].shortening < MOST_SHORTENING:
            lengths.append(best._replace(shortening=lengths[-1].shortening * STEP))
            yield lengths[-1:]
            self.chosen = self._best(lengths)

    def _best(self, candidates: list[Candidate]) -> Candidate | None:
        """The first that no other beats."""
        fitted = {own: outcome for own in candidates if (outcome := self.tried[own])}
        top = max(fitted.values(), default=None)
        return next((own for own in fitted if top and not top.beats(fitted[own], self.slack)), None)

    def _ladder(self) -> list[Candidate]:
        sizes = (own for own in self.tried if own == Candidate(own.budget))
        return sorted(sizes, key=lambda own: own.budget or 0)

    def _best_size(self) -> Candidate | None:
        return self._best(self._ladder())

    def _neighbours(self, size: Candidate) -> list[Candidate]:
        """Those of another parameter count."""
        ladder, own = self._ladder(), self.tried[size]
        place = ladder.index(size)
        beside = ladder[max(0, place - 1) : place + 2]
        return [c for c in beside if own and (self.tried[c] or own).parameters != own.parameters]

    def _larger(self, most: int) -> int | None:
        """If none fits yet, or the largest leads clearly: the next costs more, and gains less."""
        ladder, best = self._ladder(), self._best_size()
        largest, below = self.tried[ladder[-1]], self.tried[ladder[-2:][0]]
        is_clear = largest and (not below or largest.beats(below, STEP * self.slack))
        is_due = best is None or (best == ladder[-1] and is_clear)
        budget = ladder[-1].budget or most
        return min(most, budget * STEP) if is_due and budget < most else None

    def _smaller(self, least: int) -> int | None:
        """If the smallest is the best, and not the same model as the next."""
        ladder = self._ladder()
        smallest, above = self.tried[ladder[0]], self.tried[ladder[:2][-1]]
        is_due = self._best_size() == ladder[0] and smallest != above
        budget = ladder[0].budget or least
        return max(least, round(budget / STEP)) if is_due and budget > least else None
