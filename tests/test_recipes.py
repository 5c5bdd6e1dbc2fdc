"""What the families choose, and what a run's folder depends on."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from commands import TABLE, results
from omegaconf import OmegaConf

import gencomp
from gencomp.common.conf import CONF, read_conf
from gencomp.data.given import as_splits
from gencomp.families import TRAINED_FROM_DATA, family_named, options_of
from gencomp.jobs.run import Run
from gencomp.models.model import Model
from gencomp.models.recipes import LENGTH_KEYS, Recipe


def resolved(model, data, recipe="tuned", budget=None, **changes):
    return model.resolve(replace(model.problem(data, Recipe.named(recipe), budget), **changes))


@pytest.fixture(scope="module")
def mnist():
    return gencomp.BinarizedMNIST("mnist")


def test_the_papers_sizes(mnist):
    expected = {"independent": 784, "mixture": 628_000, "spn": 706_800, "rbm": 707_284}
    expected |= {"bm": 707_664, "rat_spn": 674_880, "rat_classifier": 662_890}
    models = {name: family_named(name)() for name in (*expected, "deep_spn")}
    for model in models.values():
        model.prepare(mnist)
    assert {name: models[name].n_parameters for name in expected} == expected
    assert models["spn"].node_counts() == {"sum": 3601, "product": 47_040, "leaf": 188_160}
    assert 690_000 < models["deep_spn"].n_parameters <= 707_664


def test_a_hundred_images_get_small_models_whatever_their_name(mnist):
    few = as_splits(mnist.rows.train[:100], image_shape=(28, 28))
    few.name = "mnist"
    # Without a budget, a pairwise model links every pair, and its penalty suits it to the rows.
    for name in set(TRAINED_FROM_DATA) - {"rat_classifier", "pairwise"}:
        (model := family_named(name)()).prepare(few)
        assert model.n_parameters <= 8 * 785
    assert [resolved(gencomp.Mixture(), data, "paper").alpha for data in (few, mnist)] == [
        0.1,
        0.01,
    ]


def test_given_options_prevail_over_presets_and_a_budget_over_their_sizes(mnist):
    assert resolved(gencomp.Mixture(alpha=3), mnist, "paper").alpha == 3
    assert resolved(gencomp.Mixture(), mnist, budget=7850).n_components == 10


@pytest.mark.parametrize("name", TRAINED_FROM_DATA)
def test_no_default_jumps_with_the_number_of_rows(name, mnist):
    model = family_named(name)()
    lengths = [round(5000 * 1.1**step) for step in range(30)]
    options = [
        resolved(model, mnist, n_rows=n_rows, n_stored=n_rows).model_dump() for n_rows in lengths
    ]
    for key in options[0]:
        values = [chosen[key] for chosen in options if chosen[key] != "off"]
        if values and type(values[0]) in (int, float) and key != "restarts":
            assert all(abs(a - b) <= 0.3 * max(map(abs, values)) for a, b in pairwise(values)), key
        else:
            assert len(set(values)) <= 1


def test_automatic_and_off_differ(call, mnist):
    def clip_norm(given):
        return resolved(gencomp.RBM(clip_norm=given), mnist, "paper").clip_norm

    assert [*map(clip_norm, (None, "auto", "off", False, 3))] == [10, 10, None, None, 3]
    call(f"run -m {TABLE} model=rat_spn model.epochs=1 model.patience=auto,null,off")
    assert {result["options"]["patience"] for result in results()} == {20, "off"}


def test_every_option_has_its_help_and_every_preset_is_of_options(call):
    shown = call("run model=bm --cfg job")
    assert "link_rate: auto" in shown
    for name in (*TRAINED_FROM_DATA, "module"):
        assert all(field.description for field in options_of(name).model_fields.values())
    for name in ("sizes", *(f"recipe/{path.stem}" for path in (CONF / "recipe").iterdir())):
        assert OmegaConf.load(CONF / f"{name}.yaml") == read_conf(name)  # in commands and in Python
        for presets in read_conf(name)["presets"].values():
            for family, values in presets.items():
                others = ("when", *LENGTH_KEYS)
                options_of(family).given({key: v for key, v in values.items() if key not in others})


def test_families_lie_one_level_under_the_base():
    assert all(family_named(name).__bases__ == (Model,) for name in TRAINED_FROM_DATA)


def test_naming_a_folder_builds_nothing(call, monkeypatch):
    call(f"run {TABLE} model=deep_spn model.epochs=1")
    monkeypatch.setattr(gencomp.DeepSPN, "start", None)
    assert "Reused the earlier result" in call(f"run {TABLE} model=deep_spn model.epochs=1")
    assert results()[0]["region_graph"] in ("chow_liu", "bisection")


def test_another_evaluation_trains_nothing_and_loses_nothing(call, monkeypatch):
    line = f"run {TABLE} model=rbm model.epochs=2"
    call(line)
    (first,), weights = results(), gencomp.load(folder := next(Path("runs").iterdir())).weights
    monkeypatch.setattr("gencomp.jobs.run.train", None)
    assert "Reused the model" in call(f"{line} evaluation.rows=5")
    call(f"{line} ais.steps=30")
    assert (
        results()[0]["log_z"]["budget"]["steps"] == 30 and results()[0]["curve"] == first["curve"]
    )
    assert sorted(gencomp.results("runs").completion_rows) == [5, 30, 30]
    monkeypatch.setattr(Run, "_evaluate", None)
    call(line)
    assert results() == [first] and torch.equal(gencomp.load(folder).weights, weights)
    assert "Reused the earlier result" in call(f"{line} evaluation.rows=5")


def test_another_version_trains_anew(call, monkeypatch):
    call(f"run {TABLE} model=independent")
    call(f"run {TABLE} model=independent hydra.run.dir=mine")
    monkeypatch.setattr(gencomp, "__version__", "9")
    call(f"run {TABLE} model=independent")
    call(f"run {TABLE} model=independent hydra.run.dir=mine", error="with another version")
    assert len({result["version"] for result in results()}) == 2


def test_a_run_opens_after_its_data_has_moved(call):
    call(f"run {TABLE} model=independent hydra.run.dir=model")
    shutil.move("votes.csv", "moved.csv")
    call("query run=model task=sample output=a.csv")
    call("report runs=model")
    call("evaluate run=model", error="set data.path=PATH")
    call("evaluate run=model data.path=moved.csv")
    call(f"run {TABLE.replace('votes', 'moved')} model=independent hydra.run.dir=model")
    call("evaluate run=model")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("config.yaml", "evaluate run=runs/a"),
        ("result.json", "report"),
        ("result.json", "evaluate run=runs/a"),
        ("test_scores.npy", "report"),
        ("examples.npz", "report"),
    ],
)
def test_a_damaged_file_gets_one_line(call, name, line):
    for folder, model in (("a", "mixture"), ("b", "independent")):
        shape = "[2,3]" if name == "examples.npz" else "null"
        line_of_run = f"run {TABLE} model={model} model.epochs=1 data.image_shape={shape}"
        call(f"{line_of_run} hydra.run.dir=runs/{folder}")
    whole = (path := Path("runs/a", name)).read_bytes()
    damaged = [b"", whole[:40], b"\xff" + whole[1:], b"[1]"]
    if name == "result.json":
        damaged += [json.dumps(json.loads(whole) | {key: 3}).encode() for key in ("test", "log_z")]
    for content in damaged:
        path.write_bytes(content)
        call(line, error=f"{name} is damaged")
