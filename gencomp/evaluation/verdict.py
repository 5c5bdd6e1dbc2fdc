"""What a ranking comes to, in words."""

import timeit
from typing import Any, NamedTuple

import torch

from gencomp.common.chunks import spread
from gencomp.common.seeds import stream
from gencomp.data.messages import joined
from gencomp.evaluation.ranking import Repeats, difference, is_within, tie_margin
from gencomp.models.capabilities import Gaps, Marginals
from gencomp.models.model import Model
from gencomp.rows.batch import Batch

TIMED_ROWS = 20
SLOW = 0.2  # seconds; a query that takes longer is not repeated


class Verdict(NamedTuple):
    sentences: list[str]
    best: str | None = None
    tied: tuple[str, ...] = ()  # the best among them
    smallest: str | None = None  # of those
    exact: str | None = None  # the best model that answers every query exactly
    cost: dict[str, Any] | None = None  # how far that is behind the best that does not, in nats
    query_seconds: dict[str, float] | None = None  # for those two to fill in half of a row

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def verdict(
    ranking: list[dict[str, Any]],
    runs: dict[str, Repeats],
    fitted: dict[str, Model[Any]],
    rows: Batch,
    growing: list[str],
) -> Verdict:
    """The models in `growing` did best at the largest size that they were allowed."""
    ranked = {entry["model"]: entry for entry in ranking if entry["rank"]}
    unranked = [entry["model"] for entry in ranking if not entry["rank"]]
    remarks = []
    if unranked:
        remarks.append(f"Not ranked, because a check of the figure failed: {joined(unranked)}.")
    if growing:
        remarks.append(
            f"Still gaining at the largest size tried: {joined(growing)}. A larger `budget` may "
            "change the ranking."
        )
    if not ranked:
        return Verdict(remarks)
    best, tied = next(iter(ranked)), [name for name in ranked if ranked[name]["tied"]]
    smallest = min(tied, key=lambda name: ranked[name]["result"]["parameters"])
    exact = next((name for name in ranked if _is_exact(fitted[name])), None)
    inexact = next((name for name in ranked if not _is_exact(fitted[name])), None)
    cost = difference(runs[inexact], runs[exact]) if exact and inexact else None
    timed = [name for name in (exact, inexact) if name and fitted[name].can(Marginals)]
    seconds = {name: _query_seconds(fitted[name], rows) for name in timed}
    sentences = [
        _on_the_best(ranked, tied, smallest, tie_margin(len(ranked), runs[best])),
        _on_exactness(exact, inexact, cost, tie_margin(2, runs[best])) + _on_time(seconds),
    ]
    return Verdict(sentences + remarks, best, tuple(tied), smallest, exact, cost, seconds)


def _is_exact(model: Model[Any]) -> bool:
    """A model that samples for its answers has an effort."""
    return model.can(Gaps) and model.can(Marginals) and not hasattr(model.distribution, "effort")


def _query_seconds(model: Model[Any], rows: Batch) -> float:
    """For each row of a small batch. The first call, on one row, loads the kernels."""
    rows = spread(rows, TIMED_ROWS)
    rows = rows.hide(torch.rand(rows.shape, generator=stream(0, "timing")) < 0.5)
    model.marginals(rows[:1])
    timer = timeit.Timer(lambda: model.marginals(rows))
    first = timer.timeit(1)
    return (first if first > SLOW else min(timer.repeat(3, 1))) / len(rows)


def _on_the_best(
    ranked: dict[str, dict[str, Any]], tied: list[str], smallest: str, margin: float
) -> str:
    def size(name: str) -> str:
        return f"{ranked[name]['result']['parameters']:,} parameters"

    (best, entry), *others = ranked.items()
    score = f"{entry['seeds']['mean']:.2f} nats a row ({entry['result']['test']['kind']})"
    text = f"The best model is {best}, with {size(best)} and a log-likelihood of {score}."
    if len(tied) > 1:
        ties = "ties" if len(tied) == 2 else "tie"
        text += f" Within {margin:.1f} standard errors, {joined(tied[1:])} {ties} with it."
        return f"{text} Of the models that tie, the smallest is {smallest}, with {size(smallest)}."
    if others:
        name, second = others[0]
        text += f" Nothing ties with it: {name} is next, {_nats(second['behind_best'])} behind."
    return text


def _on_exactness(
    exact: str | None, inexact: str | None, cost: dict[str, Any] | None, margin: float
) -> str:
    if not exact:
        return "None of the ranked models answers every query exactly."
    if not cost:
        return "Every ranked model answers every query exactly."
    if cost["mean"] <= 0:
        lead = _nats(cost | {"mean": -cost["mean"]})
        return (
            f"Exact inference costs nothing here: {exact} answers every query exactly, and is "
            f"{lead} ahead of {inexact}, the best model that may not."
        )
    is_noise = is_within(cost, margin)
    return (
        f"Exact inference costs {_nats(cost)} a row{', which may be chance' * is_noise}: that is "
        f"how far {exact}, the best model that answers every query exactly, is behind {inexact}."
    )


def _on_time(seconds: dict[str, float]) -> str:
    times = [f"{_duration(own)} with {name}" for name, own in seconds.items()]
    return f" Filling in half of a row takes {joined(times)}." if times else ""


def _duration(seconds: float) -> str:
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= pair[1])
    return f"{float(f'{seconds / (size or 1e-6):.2g}'):g} {unit}"


def _nats(gap: dict[str, Any]) -> str:
    error = gap["standard_error"]
    decimals = 3 if error is not None and error < 0.01 else 2
    return f"{gap['mean']:.{decimals}f}{'' if error is None else f' ± {error:.{decimals}f}'} nats"
