"""The published study that a report sets beside our runs. What it holds is in `conf/study/`."""

from typing import Any

import pandas as pd

from gencomp.common.conf import CONF, read_conf

STUDY = read_conf("study/paper")
FIGURES = pd.read_csv(CONF / "study" / "paper.csv", keep_default_na=False, dtype=str)


def dataset_of(fingerprint: str) -> dict[str, str]:
    """Its `name` and `title`, if it is one of the study's."""
    return dict(STUDY["datasets"].get(fingerprint, {}))


def table_of(figure: Any) -> dict[str, Any]:
    return dict(STUDY["tables"][figure.table])


def with_reference(caption: str, chart: str, fingerprint: str) -> str:
    figure = STUDY["figures"].get(chart.split("-")[0]) if dataset_of(fingerprint) else None
    return f"{caption} Compare the paper's {figure}." if figure else caption
