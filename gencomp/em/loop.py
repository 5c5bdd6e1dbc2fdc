"""Expectation-maximisation, full-batch or mini-batch, for any model with expected counts."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, cast

import torch
from torch import Tensor

from gencomp.common.seeds import stream
from gencomp.rows.batch import Batch

MOST_IN_A_PATTERN = 30  # variables
MOST_SORTED = 2**22  # values; among so few, looking for equal rows costs little
STALLED = 30  # epochs without a new best


class Learner(Protocol):
    """If it sets `takes_weights`, `e_step` gets weighted rows. If it has `finish`, that gets each
    restart's last objective, summed over the rows. An accelerated schedule needs `climb`
    and `would_split`.
    """

    def encode(self, x: Any) -> Batch: ...

    def initialise(self, rows: Batch, generator: torch.Generator) -> None: ...

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's expected counts, and each row's log-probability."""

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None: ...

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        """The counts, kept above their floors. A sum of signed values is no count, and has none."""

    def log_prior(self) -> float: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


class Schedule(NamedTuple):
    """Steps of 1 on a single batch of all rows are classic EM, whose objective cannot fall."""

    epochs: int  # of each restart
    first_step: float = 1.0
    last_step: float = 1.0
    momentum: float = 0.0
    tolerance: float = 0.0  # a restart ends when an epoch changes the objective by less, a row
    restarts: int = 1
    accelerated: bool = False  # the learner then makes the iterations, on all rows at once


class ConvergenceWarning(UserWarning):
    pass


@dataclass
class Progress:
    """All that EM needs in order to resume."""

    restart: int = 0
    objectives: list[float] = field(default_factory=list)  # of this restart, one an epoch
    rows_seen: int = 0
    epoch_total: float = 0.0
    counts: Tensor | None = None
    velocity: Tensor | None = None
    ends: list[float] = field(default_factory=list)  # each finished restart's last objective
    best_objective: float = -math.inf
    best_state: dict[str, Tensor] | None = None
    converged: bool = False
    finished: bool = False


def _has_settled(objectives: list[float], tolerance: float) -> bool:
    """Components that are split anew and starve again make it cycle, and never come to rest."""
    if len(objectives) > STALLED and max(objectives[-STALLED:]) <= max(objectives[:-STALLED]):
        return True
    return len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < tolerance


class EM:
    """Call `run`; or `step` on each batch and `end_epoch` after each pass, until finished.

    With an accelerated schedule, `climb` takes the place of both, and makes a whole restart.
    The objective is (log-likelihood + log prior) / rows. The learner comes initialised.
    """

    def __init__(
        self, learner: Learner, rows: Any, schedule: Schedule, seed: int = 0, epoch_rows: int = 0
    ) -> None:
        self.learner, self.rows = learner, learner.encode(rows)
        self.schedule, self.seed = schedule, seed
        self.epoch_rows = epoch_rows or len(self.rows)
        self.progress, self.total_weight = Progress(), self.rows.total_weight
        # A few variables have few patterns, which then stand for all the rows.
        values = self.rows.values
        may_repeat = values.shape[1] <= MOST_IN_A_PATTERN or (
            schedule.accelerated and values.numel() <= MOST_SORTED
        )
        can_merge = getattr(learner, "takes_weights", False) and not values.is_floating_point()
        self.distinct = self.rows.distinct() if may_repeat and can_merge else None

    def run(self, batches: Callable[[int], Iterable[Batch]] | None = None) -> Progress:
        """`batches(epoch)` gives one pass over the rows; without it they form a single batch."""
        epoch = 0
        while not self.progress.finished:
            if self.schedule.accelerated:
                self.climb()
                continue
            for batch in batches(epoch) if batches else [self.rows]:
                self.step(batch)
            self.end_epoch()
            epoch += 1
        return self.progress

    @torch.no_grad()
    def step(self, batch: Batch) -> float:
        """Move the running counts toward the batch's, and maximise. Return its mean log p."""
        progress, schedule, n_rows = self.progress, self.schedule, len(self.rows)
        rows = self.distinct if self.distinct and len(batch) == n_rows else batch
        if rows.weights is not None and not getattr(self.learner, "takes_weights", False):
            rows = rows.resampled(stream(self.seed, "weights", progress.rows_seen))
        counts, log_prob = self.learner.e_step(rows)
        counts *= self.total_weight / rows.total_weight
        log_likelihood = rows.mean(log_prob)
        objective = log_likelihood + self.learner.log_prior() / self.total_weight
        progress.epoch_total += objective * len(batch)
        done = progress.rows_seen / (schedule.epochs * self.epoch_rows)
        size = schedule.last_step + (1 - done) ** 2 * (schedule.first_step - schedule.last_step)
        if (
            progress.counts is None
            or progress.velocity is None
            or (size, schedule.momentum) == (1, 0)
        ):
            progress.counts, progress.velocity = counts, torch.zeros_like(counts)
        else:
            # A checkpoint comes back on the CPU.
            progress.counts, progress.velocity = (
                progress.counts.to(counts),
                progress.velocity.to(counts),
            )
            progress.velocity.mul_(schedule.momentum).add_(counts.sub_(progress.counts), alpha=size)
            moved = progress.counts + progress.velocity
            if schedule.momentum:  # it can overshoot zero; no count loses over nine tenths a step
                moved = self.learner.floored(moved, progress.counts * 0.1)
            progress.counts = moved
        progress.rows_seen += len(batch)
        self.learner.m_step(
            progress.counts, stream(self.seed, progress.restart, progress.rows_seen)
        )
        return log_likelihood

    @torch.no_grad()
    def end_epoch(self) -> None:
        progress, schedule = self.progress, self.schedule
        objectives, tolerance = progress.objectives, schedule.tolerance
        objectives.append(progress.epoch_total / self.epoch_rows)
        progress.epoch_total = 0.0
        converged = bool(tolerance) and _has_settled(objectives, tolerance)
        if converged or len(objectives) >= schedule.epochs:
            self._end_restart(converged)

    @torch.no_grad()
    def climb(self) -> float:
        """Make a whole restart, and return its objective.

        Where it settles with empty components, they are split and it climbs on, while that pays.
        """
        progress, schedule, learner = self.progress, self.schedule, cast(Any, self.learner)
        if progress.restart:  # only now, so that a validation in between sees an optimum
            self._start_anew()
        objectives, kept, has_empty = progress.objectives, None, True
        while has_empty and (left := schedule.epochs - len(objectives)):
            counts, climb = learner.climb(self.distinct or self.rows, left, schedule.tolerance)
            if kept is None or climb.objectives[-1] > objectives[-1] + schedule.tolerance:
                objectives += climb.objectives
                kept, converged, has_empty = counts, climb.has_settled, learner.would_split(counts)
            else:
                has_empty = False
            learner.m_step(kept, stream(self.seed, progress.restart, len(objectives)))
        self._end_restart(converged)
        return objectives[-1]

    def _start_anew(self) -> None:
        generator = stream(self.seed, "restart", self.progress.restart)
        self.learner.initialise(self.rows.resampled(generator), generator)

    def _end_restart(self, converged: bool) -> None:
        progress, schedule, objectives = self.progress, self.schedule, self.progress.objectives
        if progress.best_state is None or objectives[-1] > progress.best_objective:
            progress.best_objective, progress.converged = objectives[-1], converged
            progress.best_state = {name: v.clone() for name, v in self.learner.state_dict().items()}
        progress.counts = progress.velocity = None
        progress.ends.append(objectives[-1])
        if progress.restart + 1 < schedule.restarts:
            progress.restart, progress.objectives, progress.rows_seen = progress.restart + 1, [], 0
            if not schedule.accelerated:
                self._start_anew()
            return
        self.learner.load_state_dict(progress.best_state)
        progress.finished, progress.best_state = True, None
        if finish := getattr(self.learner, "finish", None):
            finish([objective * self.total_weight for objective in progress.ends])
        if schedule.tolerance and not progress.converged:
            message = (
                f"EM had not converged after {schedule.epochs} epochs; raise epochs or tolerance."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def keep_best(self) -> None:
        """After a stop within a restart, go back to an earlier one that was better."""
        progress = self.progress
        if progress.best_state and progress.best_objective > max(
            progress.objectives, default=-math.inf
        ):
            self.learner.load_state_dict(progress.best_state)
