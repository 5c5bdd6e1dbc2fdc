"""The report about the user's data, on tables whose answers are known."""

import itertools
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import clustered_rows
from scipy.stats.contingency import association

import gencomp
from gencomp.data.given import as_splits
from gencomp.evaluation.associations import associations
from gencomp.evaluation.latent_classes import class_traits
from gencomp.evaluation.levels import GAP
from gencomp.evaluation.resemblance import Copying, nearest_rows, resemblance
from gencomp.evaluation.surprise import surprising_cells, unlikely_rows
from gencomp.reporting.data_sections import data_sections
from gencomp.reporting.report import write_report
from gencomp.rows.batch import Batch

HOSTILE = "=<script>`$x_$|\\input 名"


def fitted(model, x, **options):
    return gencomp.fit(model, x, recipe="quick", quiet=True, **options)


def tables_in(sections):
    return {table.name: table.frame for section in sections for table in section.tables}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Two groups that answer alike, but for one cell of the row on line 59."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("survey") / "survey.csv"
    north = rng.random(400) < 0.7
    frame = pd.DataFrame({"id": [f"p{number}" for number in range(400)]})
    for name in (HOSTILE, "b", "c", "d"):
        frame[name] = np.where(north, "<b>", "south")
    frame["coin"] = rng.choice(["heads", "tails", "edge", None], 400)
    frame["height"] = rng.normal(np.where(north, 180, 160), 3).round(1)
    frame.loc[57, HOSTILE] = "south" if north[57] else "<b>"
    frame.loc[300, "height"] = 340 - frame.height[300]
    frame.to_csv(path, index=False)
    data = gencomp.TableData(path)
    return data, fitted(gencomp.Mixture(n_components=2), data), north


def test_a_survey_is_told_in_its_own_words(survey, tmp_path):
    data, mixture, north = survey
    sections = list(data_sections(data, mixture))
    tables = tables_in(sections)
    assert list(tables["columns"]["read as"])[:2] == ["left out", "binary"]
    rows = tables["unlikely-rows"]
    assert (list(rows.row[:2]), list(rows.identifier[:2])) == (
        ["line 302", "line 59"],
        ["p300", "p57"],
    )
    assert (
        rows["surprising cells"][0].startswith("height") and HOSTILE in rows["surprising cells"][1]
    )
    profiles = tables["class-profiles"].set_index("value")
    assert list(profiles.loc["mean height"][1:]) == pytest.approx([180, 160], abs=1)
    assert list(profiles.loc["b = south"]) == pytest.approx([1 - north.mean(), 0, 1], abs=0.05)
    assert "coin" not in tables["associations"].to_string() + profiles.to_string()
    assert sections[-1].paragraphs[0].startswith("Yes")

    page = write_report([], tmp_path, lead=sections).read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and not re.search("<script|<b> ", page)
    assert not re.search(r"(?<!\\)<", (tmp_path / "report.md").read_text(encoding="utf-8"))
    for path in (tmp_path / "tables").iterdir():
        active = r"\\input" if path.suffix == ".tex" else '(?m)(^|,)"?='
        assert not re.search(active, path.read_text(encoding="utf-8"))


def test_a_cross_validated_table_uses_its_fold_and_its_scores(survey):
    fold, mixture, _ = survey
    data, scores = gencomp.TableData(fold.options.path, held_out=0), np.zeros(400)
    scores[7] = -9
    sections = list(data_sections(data, mixture, fold=(fold, mixture), out_of_fold=scores))
    assert tables_in(sections)["unlikely-rows"].identifier[0] == "p7"
    assert "60 held-out rows of one fold" in sections[-1].paragraphs[-1]
    assert "Too few" in list(data_sections(data, mixture))[-1].paragraphs[0]


def test_a_file_that_is_gone_leaves_its_rows_numbered(survey, tmp_path):
    data = gencomp.TableData(shutil.copy(survey[0].options.path, tmp_path), held_out=0)
    assert len(data.train) == 400
    data.options.path.unlink()
    assert tables_in(data_sections(data, survey[1]))["unlikely-rows"].row[0] == "training row 300"


def test_surplus_classes_merge_into_the_true_ones(survey):
    data = survey[0]
    traits = class_traits(fitted(gencomp.Mixture(n_components=12), data), data.train, 2)
    souths = float(data.train.values[:, 1].mean())
    assert traits.n_merged == 12 and traits.shares == pytest.approx([1 - souths, souths], abs=0.03)
    assert traits.within[:, -1] == pytest.approx([180, 160], abs=1.5)


def test_twin_classes_are_shown_once():
    x = torch.tensor([[0, 0, 1, 1], [1, 1, 0, 0]]).repeat(50, 1)
    mixture = gencomp.fit(gencomp.Mixture(n_components=6, restarts=1), x)
    assert class_traits(mixture, mixture.encode(x), 8).shares == pytest.approx([0.5] * 2, abs=0.01)


def test_samples_without_a_modest_association_fail(generator):
    x = torch.rand(1400, 4, generator=generator) < 0.5
    x[:, 1] = x[:, 0] ^ (torch.rand(1400, generator=generator) < 0.2)
    model = gencomp.fit(gencomp.Independent(), x[:1200])
    checks = resemblance(model, model.encode(x[:1200]), model.encode(x[1200:])).checks
    assert checks["correlations"].samples > checks["correlations"].limit


class Coins(torch.nn.Module):
    def __init__(self, sizes, budget):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(len(sizes)))

    def log_prob(self, x):
        return torch.nn.functional.logsigmoid(self.logits * (2 * x - 1)).sum(dim=1)


def test_images_and_a_winner_that_cannot_sample():
    x = clustered_rows(300, 16)
    data = as_splits(x[:200], None, x[200:], labelled=False, image_shape=(4, 4))
    winner, mixture = (
        fitted(gencomp.Module(Coins, epochs=1), data),
        fitted(gencomp.Mixture(n_components=3), data),
    )
    sections = list(data_sections(data, winner, {"mixture": mixture}))
    assert re.search("Samples of `mixture` .*Coins cannot draw", sections[-1].paragraphs[-1])
    names = [chart.name for section in sections for chart in section.charts]
    assert names == ["classes", "unlikely-rows", "samples", "nearest-images"]
    assert "cannot draw" in list(data_sections(data, winner))[-1].paragraphs[0]


@pytest.mark.parametrize("family", [gencomp.Tree, gencomp.Autoregressive])
def test_a_cell_has_its_probability_given_the_rest(family):
    rng = np.random.default_rng(0)
    x = (rng.integers(3, size=(300, 1)) + (rng.random((300, 4)) < 0.05)) % 3
    model = fitted(family(), x, space="categorical")
    states = np.array(list(itertools.product(range(3), repeat=4)))
    joint = model.log_prob(states).exp().view(3, 3, 3, 3)
    asked = model.encode(np.array([[0, 0, 0, 2], [0, 0, np.nan, 2], [1, 1, 1, 1]]))
    complete, with_gap, plain = surprising_cells(model, asked, 1)
    assert not plain
    for (cell,), odds, error in (
        (complete, joint[0, 0, 0], 1e-4),
        (with_gap, joint[0, 0].sum(0), 0.7),
    ):
        assert (cell.variable, cell.value, cell.expected) == (3, 2, 0)
        error = 1e-4 if family is gencomp.Tree else error  # the other draws its gaps
        assert cell.probability == pytest.approx(float(odds[2] / odds.sum()), rel=error)


def test_a_large_basket_is_not_odd_for_its_size_and_wide_rows_try_their_rarest_cells():
    rng = np.random.default_rng(0)
    popularity = np.r_[np.full(60, 0.08), np.full(1440, 0.0001)]
    x = (rng.random((1000, 1500)) < popularity * rng.gamma(2, 0.5, (1000, 1))).astype(np.uint8)
    x[0], x[1] = np.arange(1500) < 40, np.arange(1500) >= 1496
    model = fitted(gencomp.Independent(), x)
    scores = model.log_prob(x).numpy()
    found = unlikely_rows(model, model.encode(x), scores, np.zeros(1000), 3, 4)
    assert scores.argmin() == 0 and found.places[0] == 1 and 0 not in found.places
    assert found.n_cells_tried < 1500
    assert {cell.variable for cell in found.cells[0]} == {1496, 1497, 1498, 1499}


def test_only_a_planted_association_is_found_at_its_strength():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(2000, 30)).astype(float)
    x[(x[:, 4] == 2) & (rng.random(2000) < 0.5), 21] = 0
    x[rng.random(x.shape) < 0.1] = np.nan
    data = as_splits(x, None, None, labelled=False, space="categorical")
    (pair,) = associations(data.train, data.schema, 5).strongest
    counts = pd.crosstab(x[:, 4], x[:, 21]).to_numpy()
    assert (pair.first, pair.first_value, pair.second, pair.second_value) == (4, "2", 21, "0")
    assert pair.strength == pytest.approx(association(counts), rel=1e-4)
    shares = counts[2, 0] / counts[2].sum(), counts[:2, 0].sum() / counts[:2].sum()
    assert (pair.share_with, pair.share_without) == pytest.approx(shares, rel=1e-4)


def test_samples_pass_or_miss_or_copy(monkeypatch):
    rng = np.random.default_rng(0)
    means = rng.choice([0.15, 0.85], (3, 40))
    x = (rng.random((2000, 40)) < means[rng.integers(3, size=2000)]).astype(np.uint8)
    train, test = Batch(torch.tensor(x[:1500])), Batch(torch.tensor(x[1500:]))
    model = fitted(gencomp.Mixture(n_components=3), x[:1500])
    true = resemblance(model, train, test)
    assert (
        all(check.passes for check in true.checks.values()) and true.copying.excess_within is None
    )
    checks = resemblance(fitted(gencomp.Independent(), x[:1500]), train, test).checks
    assert checks["rates"].passes and not (
        checks["correlations"].passes or checks["components"].passes
    )
    assert not checks["distances"].passes

    fresh, blurred = true.drawn.values.numpy(), x[:1000] ^ np.eye(40, dtype=np.uint8)[0]
    for samples, is_exact in ((np.r_[x[:200], fresh[200:]], True), (blurred, False)):
        monkeypatch.setattr(model, "sample", lambda n, seed, samples=samples: samples)
        distance = resemblance(model, train, test).copying.excess_within
        assert distance is not None and (distance == 0) == is_exact


def test_rare_items_do_not_hide_that_samples_lack_the_pairs_of_common_ones():
    rng = np.random.default_rng(0)
    x = (rng.random((4000, 150)) < np.r_[np.full(10, 0.2), np.full(140, 0.004)]).astype(np.uint8)
    x[:, 1:10:2] = np.where(rng.random((4000, 5)) < 0.5, x[:, 0:10:2], x[:, 1:10:2])
    model = fitted(gencomp.Independent(), x[:3000])
    found = resemblance(model, model.encode(x[:3000]), model.encode(x[3000:]))
    assert not found.checks["correlations"].passes


def test_the_nearest_row_is_that_of_brute_force():
    asked, known = np.split(np.random.default_rng(0).integers(GAP, 3, (3000, 20), np.int16), [30])
    distances, places = nearest_rows(asked, known)
    all_pairs = ((asked[:, None] != known) & (asked[:, None] != GAP)).sum(axis=2)
    assert (distances == all_pairs.min(axis=1)).all() and (places == all_pairs.argmin(axis=1)).all()


def test_one_new_row_among_a_few_is_no_sign_of_copying():
    assert Copying(np.zeros(190), np.arange(10) // 9, 100).excess_within is None
    assert Copying(np.zeros(190), np.arange(10) // 5, 100).excess_within == 0
