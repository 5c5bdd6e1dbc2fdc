"""The user's own model: the manual's, and some that cheat."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import TABLE, results
from oracles import clustered_rows, fits, hide, posterior, states
from torch import nn

import gencomp
from gencomp import InputError, Module
from gencomp.sklearn import Density

MANUAL = (Path(__file__).parents[1] / "docs" / "own-models.md").read_text(encoding="utf-8")
SOURCE, USE = re.findall(r"```python\n([^`]*)```", MANUAL)
LEAKING = SOURCE[SOURCE.index("class") :].replace("Logistic", "Leaking")
LEAKING = LEAKING.replace("last_seen < variable", "last_seen <= variable")
OWN = "model=module model._target_=my_models.Logistic model.epochs=3"
WIDE, NARROW = clustered_rows(300, 20), clustered_rows(300, 5)


@pytest.fixture
def my_models(call, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("my_models.py").write_text(f"{SOURCE}\n\n{LEAKING}")
    yield Path("my_models.py")
    sys.modules.pop("my_models", None)


class Linear(nn.Module):
    """Its weights start at zero, where any mask sums to one."""

    def __init__(self, sizes, budget, mask="earlier", dropout=0.0):
        super().__init__()
        ones = torch.ones(len(sizes), len(sizes))
        masks = {
            "earlier": ones.tril(-1),
            "itself": ones.tril(),
            "others": 1 - torch.eye(len(sizes)),
        }
        self.register_buffer("mask", masks[mask])
        self.weights, self.bias = nn.Parameter(0 * ones), nn.Parameter(0 * ones[0])
        self.dropout = nn.Dropout(dropout)

    def log_prob(self, x):
        logits = self.dropout(x.float()) @ (self.weights * self.mask).T + self.bias
        return torch.distributions.Bernoulli(logits=logits).log_prob(x.float()).sum(dim=1)


class OneSize(Linear):
    def __init__(self, sizes, budget, **options):
        assert len(sizes) == 20, "only for 20 variables"
        super().__init__(sizes, budget, **options)


class Coins(nn.Module):
    """Independent variables, with every optional method."""

    def __init__(self, sizes, budget, cheat=0.0):
        super().__init__()
        self.logits, self.cheat = nn.Parameter(torch.zeros(len(sizes))), cheat

    def log_prob(self, x):
        return self.marginal_log_prob(x, torch.ones_like(x).bool())

    def marginal_log_prob(self, x, observed):
        terms = torch.distributions.Bernoulli(logits=self.logits).log_prob(x.float())
        return terms.where(observed, self.cheat).sum(dim=1)

    def marginals(self, x, observed):
        return self.logits.sigmoid().expand(len(x), -1)

    reconstruct = marginals

    def draw(self, x, observed):
        return self.marginals(x, observed).bernoulli()

    def max_product(self, x, observed):
        return self.marginals(x, observed).round()

    def memberships(self, x, observed):
        return self.logits.new_ones(len(x), 1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 2.0)


def test_the_manuals_model_is_ranked_and_its_leaking_twin_is_not(my_models, call):
    models = "models=[independent,my_models.Logistic,my_models.Leaking]"
    options = "+model.my_models.Logistic.epochs=40 +model.my_models.Leaking.epochs=40"
    shown = call(f"compare {TABLE} {models} budget=400 {options}")
    (path,) = Path("runs").glob("comparison-*.json")
    first, second, leaking = json.loads(path.read_text())
    assert (first["result"]["model"], first["result"]["test"]["kind"]) == (
        "my_models.Logistic",
        "exact",
    )
    assert first["result"]["parameters"] <= 400 and second["behind_best"]["standard_error"] > 0
    assert leaking["rank"] is None and leaking["seeds"]["mean"] > first["seeds"]["mean"]
    assert "unnormalised, UNTRUSTED" in shown and "it cannot score rows with gaps or give" in shown
    table = pd.read_csv(path.with_suffix("") / "tables" / "likelihood-votes.csv")
    assert list(table.kind) == ["exact", "exact", "untrusted"] and "sum to" in table.remarks[2]


def test_the_manuals_python(my_models):
    sys.path.append(str(Path.cwd()))
    x = np.random.default_rng(0).integers(3, size=300)[:, None] % [2, 3, 3]
    exec(USE, names := {"x": pd.DataFrame(x, columns=list("abc"))})
    model, table = names["model"], names["table"]
    assert list(table.columns[:6]) == ["model", "parameters", "test", "kind", "trusted", "tied"]
    assert table.test.is_monotonic_decreasing and table.tied[0] and table.trusted.all()
    assert model.n_parameters == 64 * 17 + 8 and len(model.sample(500).unique(dim=0)) < 9
    assert model.likelihood(x).mean == pytest.approx(-np.log(3), abs=0.02)


def test_a_checkpoint_imports_nothing(my_models, call):
    call(f"run {TABLE} {OWN} +model.width=3 hydra.run.dir=model")
    del sys.modules["my_models"]
    for line in ("query run=model task=score input=votes.csv output=a.csv", "evaluate run=model"):
        call(line, error="'my_models.Logistic'. If you trust that code")
    call("report runs=model")
    assert "my_models" not in sys.modules
    call("evaluate run=model module=my_models.Logistic")
    ask = "query run=model module=my_models.Logistic input=votes.csv output=a.csv"
    call(f"{ask} task=impute", error="my_models.Logistic cannot give marginals")
    call(f"{ask} task=score")
    assert set(pd.read_csv("a.csv").likelihood_kind) == {"exact"}


def test_a_changed_source_trains_anew(my_models, call):
    Path("helper.py").write_text("SCALE = 1")
    my_models.write_text(f"from helper import SCALE\n{SOURCE}")
    for changed in (None, None, my_models, Path("helper.py")):
        if changed:
            changed.write_text(f"{changed.read_text()}\n# changed")
        call(f"run {TABLE} {OWN} +model.width=3")
    sys.modules.pop("helper")
    assert len(results()) == 3
    kinds = [
        gencomp.load(f, module="my_models.Logistic").verdict.kind for f in Path("runs").iterdir()
    ]
    assert sorted(kinds) == ["exact", "unchecked", "unchecked"]


def test_a_launchers_workers_find_the_model(my_models):
    line = f"{TABLE} {OWN} launcher=joblib hydra.launcher.n_jobs=2 +model.width=2,3"
    subprocess.run([sys.executable, "-m", "gencomp.run", *line.split()], check=True)
    assert sorted(result["parameters"] for result in results()) == [62, 87]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=module", "set model._target_"),
        ("model=module model._target_=my_models.Logistc", "Cannot import my_models.Logistc"),
        ("model=module model._target_=os.system", "not a torch.nn.Module class"),
        (f"{OWN} model.width=3", "takes a plus"),
        (f"{OWN} +model.widht=3", "unexpected keyword argument 'widht'"),
        (f"{OWN} +model.width=a", "raised TypeError at line 11 of my_models.py"),
        (f"{OWN} +model.width=64 budget=500", "budget=500: this my_models.Logistic has 1,612"),
    ],
)
def test_mistakes_get_one_line(my_models, call, line, message):
    call(f"run {TABLE} {line}", error=message)


@pytest.mark.parametrize("rows", [NARROW, WIDE], ids=["enumerated", "small instance"])
@pytest.mark.parametrize(
    ("mask", "kind"), [("earlier", "exact"), ("itself", "unnormalised"), ("others", "unnormalised")]
)
def test_a_leak_is_caught_however_little_it_was_trained(rows, mask, kind):
    found = gencomp.fit(Module(Linear, mask=mask, epochs=8, dropout=0.1), rows).likelihood(rows)
    assert (found.kind, found.trusted) == (kind, kind == "exact")


def test_a_model_of_one_size_is_unchecked_unless_its_own_rows_give_it_away():
    honest, leaking = (
        gencomp.fit(Module(OneSize, mask=mask, epochs=30, learning_rate=0.1), WIDE).likelihood(WIDE)
        for mask in ("earlier", "itself")
    )
    assert honest.kind == "unchecked" and "only for 20 variables" in str(honest)
    assert not leaking.trusted and "different rows together" in str(leaking)


def test_the_default_training_recovers_a_known_model_and_follows_its_seed(generator):
    chain = (torch.rand(6000, 5, generator=generator) < 0.15).cumsum(dim=1) % 2
    model = gencomp.fit(Module(Linear, learning_rate=0.05), chain[:3000], recipe="quick")
    flips = chain[3000:].diff(dim=1, prepend=torch.zeros(3000, 1)).abs()
    truth = torch.where(flips == 1, 0.15, 0.85).log().sum(dim=1).mean()
    assert model.likelihood(chain[3000:]).mean == pytest.approx(float(truth), abs=0.015)
    before = torch.get_rng_state()
    first, second, third = (
        gencomp.fit(Module(Linear, dropout=0.5, epochs=2), NARROW, seed=seed).log_prob(NARROW)
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, second) and not torch.equal(first, third)
    assert torch.equal(torch.get_rng_state(), before)


def test_optional_methods_become_queries():
    gappy = hide(NARROW, 0.3)
    with pytest.raises(InputError, match="cannot score rows with gaps"):
        gencomp.fit(Module(Linear), gappy)
    model = gencomp.fit(Module(Coins, batch_size="off", epochs=60), gappy)
    exact = gencomp.fit(gencomp.Independent(alpha=0), gappy)
    for query in ("log_prob", "marginals", "reconstruct", "max_product"):
        found, expected = (getattr(each, query)(gappy) for each in (model, exact))
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    row = torch.tensor([1, *[torch.nan] * 4])
    assert fits(
        model.sample(3000, given=row[None]), posterior(model.log_prob(states(5)).exp(), row)[1]
    )
    assert model.memberships(gappy).shape == (300, 1)
    cheating = gencomp.fit(Module(Coins, cheat=0.5, epochs=1), gappy).likelihood(gappy)
    assert "marginal_log_prob is" in str(cheating) and not cheating.trusted


def test_a_wrong_shape_or_an_option_that_cannot_be_saved_is_named():
    class Averaged(Linear):
        def log_prob(self, x):
            return super().log_prob(x).mean()

    with pytest.raises(InputError, match=r"Averaged\.log_prob must give a tensor of shape \(3\)"):
        gencomp.fit(Module(Averaged), NARROW)
    with pytest.raises(InputError, match=r"model\.mask: a checkpoint holds only"):
        Module(Linear, mask=nn.ReLU())


def test_a_class_that_is_stale_or_another_one_has_another_source(my_models):
    stale = Module("my_models.Logistic")
    my_models.write_text(my_models.read_text().replace("last_seen < v", "last_seen <= v"))
    sources = [stale.source, Module(stale.module_class).source]
    del sys.modules["my_models"]
    sources += [Module(f"my_models.{name}").source for name in ("Logistic", "Leaking")]
    assert len(set(sources)) == 4 and Module("my_models.Leaking").source == sources[-1]


def test_a_model_that_loads_as_another_is_untrusted(tmp_path):
    class Forgetful(Linear):
        offset = 0.0

        def log_prob(self, x):
            self.offset += 0.01 * self.training  # state that no checkpoint holds
            logits = self.bias + self.offset
            return torch.distributions.Bernoulli(logits=logits).log_prob(x.float()).sum(dim=1)

    for trained, named in ((Linear, Linear), (Linear, Forgetful), (Forgetful, Forgetful)):
        gencomp.save(gencomp.fit(Module(trained, epochs=5), NARROW), tmp_path)
        found = gencomp.load(tmp_path, module=named).likelihood(NARROW)
        assert found.trusted == (found.kind == "exact") == (named is Linear)


@pytest.mark.parametrize("rows", [NARROW, WIDE], ids=["enumerated", "small instance"])
def test_a_leak_through_the_batch_is_caught(rows):
    class BatchMean(Linear):
        def log_prob(self, x):
            logits = self.bias + x.float().mean(dim=0).logit(0.01)
            return torch.distributions.Bernoulli(logits=logits).log_prob(x.float()).sum(dim=1)

    found = gencomp.fit(Module(BatchMean, epochs=1), rows).likelihood(rows)
    assert not found.trusted and "other rows of its batch" in str(found)
    with pytest.warns(UserWarning, match="unnormalised"):
        assert np.isnan(Density(BatchMean, epochs=1).fit(rows).score(rows))


def test_faulty_models_are_left_out_with_their_reasons():
    class Unlisted(Linear):
        def configure_optimizers(self):
            return torch.optim.SGD([self.bias, torch.zeros(9, requires_grad=True)], 0.1)

    class Detached(Linear):
        def log_prob(self, x):
            return super().log_prob(x).detach()

    class Typo(Linear):
        def log_prob(self, x):
            return self.wieghts if self.training else super().log_prob(x)

    models = [Unlisted, Detached, Typo, *(Module(Linear, epochs=n) for n in (1, 2))]
    with pytest.warns(UserWarning, match="is left out") as caught:
        table = gencomp.rank(NARROW, models, recipe="quick", budget=40, quiet=True)
    reasons = " ".join(str(warning.message) for warning in caught)
    assert all(word in reasons for word in ("neither counted", "no gradient", "of test_outside.py"))
    assert sorted(table.model) == [f"test_outside.Linear(epochs={n})" for n in (1, 2)]


def test_answers_out_of_range_are_refused():
    class Wild(Coins):
        def sample(self, n):
            return torch.full((n, 5), 7)

        def marginals(self, x, observed):
            return self.logits.expand(len(x), -1) - 5

    model = gencomp.fit(Module(Wild, epochs=1), NARROW)
    with pytest.raises(InputError, match="codes from 0"):
        model.sample(3)
    with pytest.raises(InputError, match="probabilities"):
        model.marginals(NARROW)
