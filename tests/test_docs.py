import ast
import json
import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    def run_notebook(name):
        text, names = (ROOT / "notebooks" / f"{name}.ipynb").read_text(encoding="utf-8"), {}
        for cell in json.loads(text)["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
        return names

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    return run_notebook


def test_the_tour(run_notebook):
    names = run_notebook("tour")
    mixture, circuit = (model.likelihood(names["test"]).mean for model in names["models"])
    assert circuit > mixture > -205


def test_the_sweep_notebook(run_notebook):
    names = run_notebook("sweep")
    options = names["model"].options
    assert len(names["runs"]) == 4 and (options.n_components, options.alpha) == (20, 0.1)


def test_the_own_data_notebook(run_notebook):
    names = run_notebook("own_data")
    assert names["bics"].idxmin() == 2 and set(names["filled"].iloc[0]) == {"yes"}
    assert names["classifier"].predict(names["new"]) == ["north"]


def test_the_hand_built_circuit_gives_its_stated_value():
    text, names = (ROOT / "docs" / "models.md").read_text(encoding="utf-8"), {}
    (example,) = re.findall(r"```python\n([^`]*from_regions[^`]*)```", text)
    exec(example, names)
    assert float(names["probability"]) == pytest.approx(float(example.split("# ")[-1]), abs=1e-6)


def test_imports_run_down_the_architecture_table():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    levels = {name: at for at, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    frameworks = dict.fromkeys(("lightning", "hydra", "omegaconf"), levels["em"] - 1)
    for path in set((ROOT / "gencomp").rglob("*.py")) - {ROOT / "gencomp" / "__init__.py"}:
        own = levels.get(Path(path.relative_to(ROOT).parts[1]).stem, levels["simd"])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package, *inside = getattr(node, "module", node.names[0].name).split(".")
                known = levels if package == "gencomp" else frameworks
                name = (inside or [node.names[0].name])[0] if package == "gencomp" else package
                assert known.get(name, levels["simd"]) >= own, (path, name)
