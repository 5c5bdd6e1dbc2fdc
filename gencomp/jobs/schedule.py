"""Hand trainings to the workers as soon as the results that they wait for are in."""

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
Key = tuple[Path, int | None]


def key_of(training: Training) -> Key:
    """Two budgets may lead to the same model, and only one of them hold it."""
    return training.folder, training.options.budget


@dataclass
class Chain:
    """Rounds of trainings, each with its cost as a share of a full one."""

    rounds: Iterator[list[tuple[Training, float]]]
    expected: list[float]  # the costs that it will probably ask for
    asked: list[tuple[Key, float]] = field(default_factory=list)
    is_over: bool = False


class Schedule:
    def __init__(self, workers: Workers, answers: dict[Key, Answer]) -> None:
        """It fills in the `answers`."""
        self.workers, self.answers = workers, answers
        self.waiting: dict[Key, Training] = {}
        self.running: dict[Future[Any], Training] = {}
        self.trained: set[Path] = set()

    def run(self, chains: list[Chain], last: Chain) -> None:
        """The `last` chain starts when the others have ended."""
        with progress_bar(None, "Comparing", 1) as bar:
            while not last.is_over:
                for chain in [chain for chain in chains if not chain.is_over] or [last]:
                    self._advance(chain)
                self._show(bar, [*chains, last])
                self._start_some()
                for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                    self._enter(self.running.pop(future), _answer(future))

    def _advance(self, chain: Chain) -> None:
        if all(key in self.answers for key, _ in chain.asked):
            trainings = next(chain.rounds, None)
            chain.is_over = trainings is None
            for training, cost in trainings or ():
                chain.asked.append((key_of(training), cost))
                self.waiting[key_of(training)] = training

    def _start_some(self) -> None:
        """Candidates with one folder take turns, so the later ones find their result in it."""
        for key, training in list(self.waiting.items()):
            if len(self.running) >= self.workers.capacity:
                return
            if all(training.folder != other.folder for other in self.running.values()):
                del self.waiting[key]
                if key not in self.answers:
                    self.running[self._submit(training)] = training

    def _enter(self, training: Training, answer: Answer) -> None:
        if isinstance(answer, FinishedRun):
            if not answer.reused:
                self.trained.add(answer.folder)
            answer.reused = answer.folder not in self.trained
        self.answers[key_of(training)] = answer

    def _submit(self, training: Training) -> Future[Any]:
        """Another process might find other code under the name of the user's own model."""
        is_local = training.model.source and not self.workers.are_remote
        return (here if is_local or training.is_finished else self.workers.submit)(training.finish)

    def _show(self, bar: Any, chains: list[Chain]) -> None:
        asked = dict(pair for chain in chains for pair in chain.asked)
        done = [cost for key, cost in asked.items() if key in self.answers]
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
