"""Hand trainings to the workers as soon as the results that they wait for are in."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gencomp.common.progress import progress_bar
from gencomp.common.settings import InputError, UnsuitedError
from gencomp.evaluation.stored import FinishedRun
from gencomp.jobs.run import Training
from gencomp.jobs.workers import Workers, here

UNFIT = (UnsuitedError, FloatingPointError, MemoryError)  # these end a candidate, and no more

Answer = FinishedRun | Exception


@dataclass
class Chain:
    """Rounds of trainings, each with its cost as a share of a full one."""

    rounds: Iterator[list[tuple[Training, float]]]
    expected: list[float]  # the costs that it will probably ask for
    asked: list[tuple[Path, float]] = field(default_factory=list)
    is_over: bool = False


class Schedule:
    def __init__(self, workers: Workers, answers: dict[Path, Answer]) -> None:
        """It fills in the `answers`. They go by folder, so equal candidates are trained once."""
        self.workers, self.answers = workers, answers

    def run(self, chains: list[Chain], last: Chain) -> None:
        """The `last` chain starts when the others have ended."""
        waiting: deque[Training] = deque()
        running: dict[Future[Any], Path] = {}
        begun: set[Path] = set()
        with progress_bar(None, "Comparing", 1) as bar:
            while not last.is_over:
                for chain in [chain for chain in chains if not chain.is_over] or [last]:
                    waiting += self._advance(chain)
                self._show(bar, [*chains, last])
                while waiting and len(running) < self.workers.capacity:
                    if (training := waiting.popleft()).folder not in begun:
                        begun.add(training.folder)
                        running[self._submit(training)] = training.folder
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self.answers[running.pop(future)] = _answer(future)

    def _advance(self, chain: Chain) -> list[Training]:
        if not all(folder in self.answers for folder, _ in chain.asked):
            return []
        trainings = next(chain.rounds, None)
        chain.is_over = trainings is None
        chain.asked += [(training.folder, cost) for training, cost in trainings or ()]
        return [training for training, _ in trainings or ()]

    def _submit(self, training: Training) -> Future[Any]:
        """Another process might find other code under the name of the user's own model."""
        is_local = training.model.source and not self.workers.are_remote
        return (here if is_local or training.is_finished else self.workers.submit)(training.finish)

    def _show(self, bar: Any, chains: list[Chain]) -> None:
        asked = dict(pair for chain in chains for pair in chain.asked)
        done = [cost for folder, cost in asked.items() if folder in self.answers]
        later = [c for own in chains if not own.is_over for c in own.expected[len(own.asked) :]]
        bar.total = sum(asked.values()) + sum(later)
        bar.set_description_str(f"{len(done)} of {len(asked) + len(later)} fits", refresh=False)
        bar.update(sum(done) - bar.n)


def _answer(future: Future[Any]) -> Answer:
    try:
        answer: FinishedRun = future.result()
    except UNFIT as error:
        return error
    except BrokenExecutor:
        raise InputError(
            "A worker was killed, most likely for lack of memory. With workers=1 the comparison "
            "goes on from here."
        ) from None
    return answer
