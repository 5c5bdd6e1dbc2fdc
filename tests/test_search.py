"""The search on made-up scores, whose best candidate is known."""

import math

import pytest

from gencomp.jobs.search import Candidate, Outcome, Search


def searched(score, bounds=(16, 16384), n_variations=1, budgets=(256, 1024), size=lambda n: n):
    search = Search(list(budgets), bounds, n_variations)
    for candidates in search.rounds():
        for own in candidates:
            value = score(own)
            is_plain = isinstance(value, int | float)
            search.tried[own] = Outcome(True, value, size(own.budget)) if is_plain else value
    return search


def peaked_at(budget):
    return lambda own: -10 - abs(math.log(own.budget / budget)) - 0.1 * (own.shortening - 1)


@pytest.mark.parametrize("best", [16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384])
def test_it_finds_the_best_size_on_either_side_of_the_ceiling(best):
    search = searched(peaked_at(best))
    assert search.chosen == Candidate(best, 0, 1) and search.is_at_limit == (best == 16384)
    assert [own for own in search.tried if own.shortening == 1] == [search.chosen]
    assert len(search.tried) <= 6


def test_a_hopeless_direction_stops_at_once():
    assert max(own.budget for own in searched(peaked_at(64)).tried) == 1024


def test_a_model_that_cannot_grow_is_not_pushed():
    search = searched(lambda own: -5, size=lambda n: 33)
    assert {own.budget for own in search.tried} == {256, 1024} and not search.is_at_limit


def test_better_smoothing_earns_a_larger_model():
    def score(own):
        return peaked_at(4096)(own) + 2 if own.variation == 2 else peaked_at(1024)(own)

    assert searched(score, n_variations=4).chosen == Candidate(4096, 2, 1)


@pytest.mark.parametrize("best", [1, 4, 16, 64])
def test_it_finds_the_best_length(best):
    search = searched(lambda own: -1 - abs(math.log(own.shortening / best)))
    assert search.chosen.shortening == best


def test_failed_and_untrusted_candidates_lose():
    def score(own):
        if own.budget < 4096:
            return None
        return Outcome(False, 0, own.budget) if own.budget > 4096 else -3

    assert searched(score).chosen == Candidate(4096, 0, 1)
    assert searched(lambda own: None).chosen is None
    diverging = searched(lambda own: None if own.shortening == 1 else -own.shortening)
    assert diverging.chosen.shortening == 4


def test_a_single_candidate_is_trained_once():
    assert list(searched(lambda own: -1, None, budgets=[None]).tried) == [Candidate(None, 0, 1)]
