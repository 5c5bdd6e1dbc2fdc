"""log Z with everything needed to judge it."""

from dataclasses import dataclass, field
from typing import Any

LEAST_TOLERANCE = 0.3
LEAST_ESS = 0.1
MOST_UNREACHED = 0.15  # of the starts; if the model gives them that share, it is 0.16 nats
REQUIRED = ("value", "standard_error", "ess", "method", "bounds", "reverse")  # of a record
END_STATES = "end states"
IMPLAUSIBLE = 5.0  # by Markov's inequality, no estimate is this much too high once in a hundred


@dataclass(frozen=True)
class LogPartition:
    value: float
    standard_error: float = 0.0
    ess: float = 1.0
    method: str = "exact"
    bounds: dict[str, float] = field(default_factory=dict)
    reverse: dict[str, float] = field(default_factory=dict)  # by where the chains started
    unvisited_mode: float | None = None  # a bound on log Z with the best mode that no chain found
    scouted: float | None = None  # a short run's estimate from a uniform base
    best_row: float | None = None  # the largest log-probability of any row given
    repeats: list[float] = field(default_factory=list)
    budget: dict[str, int] = field(default_factory=dict)
    unreached: dict[str, float] = field(default_factory=dict)  # the share of each kind of start
    imbalance: float | None = None  # the least that wrong shares of modes cost the data, in nats
    paths: dict[str, float] = field(default_factory=dict)  # each one's share of Z

    @property
    def lower_bound(self) -> float:
        return max(self.bounds.values(), default=self.value)

    @property
    def kind(self) -> str:
        return "exact" if self.method == "exact" else "estimate"

    @property
    def tolerance(self) -> float:
        return max(LEAST_TOLERANCE, 3 * self.standard_error)

    @property
    def problems(self) -> list[str]:
        """Each check that failed, in words."""
        tolerance = self.tolerance
        # From states that the model did not draw, a reverse run differs if the model misfits them.
        # What matters is then whether forward chains reach those states.
        found = [
            f"reverse annealing from {start} differs by {value - self.value:+.2f} nats"
            for start, value in self.reverse.items()
            if start == END_STATES or start not in self.unreached
            if not abs(value - self.value) <= tolerance
        ]
        found += [
            f"{share:.0%} of the {start} lie in modes that no chain reached"
            for start, share in self.unreached.items()
            if not share <= MOST_UNREACHED
        ]
        if self.method != "exact" and not self.reverse:
            found.append("it was not checked by reverse annealing")
        found += [
            f"the {name} bound exceeds the estimate by {bound - self.value:.2f} nats"
            for name, bound in self.bounds.items()
            if not bound - self.value <= tolerance
        ]
        if self.unvisited_mode is not None and self.unvisited_mode - self.value > tolerance:
            gain = self.unvisited_mode - self.value
            found.append(f"a mode that no chain reached would add {gain:.2f} nats")
        if self.scouted is not None and (lead := self.scouted - self.value) > IMPLAUSIBLE:
            found.append(f"annealing from a uniform base gives {lead:.2f} nats more")
        if self.best_row is not None and self.best_row > tolerance:
            found.append(f"a row has a log-probability of {self.best_row:+.2f}")
        if not self.ess >= LEAST_ESS:
            found.append(f"the effective sample size is {self.ess:.1%}, under {LEAST_ESS:.0%}")
        return found

    @property
    def trusted(self) -> bool:
        return not self.problems

    def record(self) -> dict[str, Any]:
        verdict = {
            "lower_bound": self.lower_bound,
            "trusted": self.trusted,
            "problems": self.problems,
        }
        return vars(self) | verdict

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "LogPartition":
        return cls(
            **{
                name: record[name]
                for name in cls.__dataclass_fields__
                if name in record or name in REQUIRED
            }
        )

    def __str__(self) -> str:
        if self.method == "exact":
            return f"log Z = {self.value:.3f}, exact"
        verdict = "trusted" if self.trusted else "UNTRUSTED: " + "; ".join(self.problems)
        if self.trusted and (self.imbalance or 0) > self.tolerance:
            verdict += f"; the model loses over {self.imbalance:.1f} nats by its modes' shares"
        return (
            f"log Z = {self.value:.2f} ± {self.standard_error:.2f}, ESS {self.ess:.0%}, {verdict}"
        )
