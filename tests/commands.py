"""Running the commands in this process, in a folder that holds votes.csv."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import clustered_rows

from gencomp.cli import command

TABLE = "data=file data.path=votes.csv data.ignore=[id] data.label=party recipe=quick"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    votes = pd.DataFrame(np.where(clustered_rows(200, 6), "Yes", "No"), columns=list("abcdef"))
    votes.insert(0, "id", [f"{number:03}" for number in range(200)])
    votes["party"] = np.where(votes.a == "Yes", "red", "blue")
    votes.to_csv("votes.csv", index=False)
    return votes


@pytest.fixture
def call(table, monkeypatch, capsys):
    def call(line, error=None):
        name, *arguments = shlex.split(line)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        capsys.readouterr()
        if error is None:
            command(name)()
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as stopped:
            command(name)()
        # A slow machine's progress bars go to the same stream.
        lines = [
            own for own in capsys.readouterr().err.splitlines() if own.strip() and "%|" not in own
        ]
        assert stopped.value.code == 1 and error in lines[0]
        assert "-m" in arguments or len(lines) == 1
        return lines[0]

    return call


def results(folder="runs"):
    return [json.loads(path.read_text()) for path in sorted(Path(folder).glob("*/result.json"))]
