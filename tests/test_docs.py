import json
import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent


def test_the_tour_runs():
    matplotlib.use("agg")
    cells, names = json.loads((ROOT / "notebooks" / "tour.ipynb").read_text())["cells"], {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    mixture, circuit = (model.likelihood(names["test"]).mean for model in names["models"])
    assert circuit > mixture > -205


def test_the_hand_built_circuit_gives_its_stated_value():
    text, names = (ROOT / "docs" / "models.md").read_text(encoding="utf-8"), {}
    (example,) = re.findall(r"```python\n([^`]*from_regions[^`]*)```", text)
    exec(example, names)
    assert float(names["probability"]) == pytest.approx(float(example.split("# ")[-1]), abs=1e-6)
