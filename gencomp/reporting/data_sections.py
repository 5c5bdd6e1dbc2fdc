"""The report's sections about the user's data, in its own names and values."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from gencomp.common.chunks import spread
from gencomp.data.messages import joined
from gencomp.data.splits import Splits
from gencomp.evaluation.associations import associations
from gencomp.evaluation.latent_classes import Traits, class_traits
from gencomp.evaluation.levels import Levels
from gencomp.models import capabilities
from gencomp.models.model import Model
from gencomp.reporting.pictures import as_images, grid
from gencomp.reporting.report import Section
from gencomp.reporting.samples import samples_section
from gencomp.reporting.style import Chart
from gencomp.reporting.tables import Table
from gencomp.reporting.unlikely import unlikely_section
from gencomp.reporting.words import name_of, percent, shortened, value_of
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_CELLS = 2**23  # that the columns' shares are counted in
COLUMNS_SHOWN, VALUES_SHOWN, PAIRS_SHOWN = 20, 6, 12
CLASSES_SHOWN, TRAITS_OF_A_CLASS, TRAITS_SHOWN = 8, 4, 24
TELLING = 0.01  # nats; a trait that tells less does not describe a class


def data_sections(
    data: Splits,
    winner: Model[Any],
    others: Mapping[str, Model[Any]] = {},
    fold: tuple[Splits, Model[Any]] | None = None,
    out_of_fold: Tensor | np.ndarray | None = None,
) -> Iterator[Section]:
    """For `write_report`'s `lead`. `others` are the other families' models, the best first.

    Where `data` holds nothing out, `fold` is a split of its rows with the winner as fitted on
    that, and `out_of_fold` is the log-probability of each of `data.train` when it was held out.
    Rows are named by their line and identifier if `data.settings` name their file.
    """
    ranked = [winner, *(model for model in others.values() if model is not winner)]

    def first_that_can(*needed: type) -> Model[Any] | None:
        return next((model for model in ranked if all(map(model.can, needed))), None)

    rows = Batch.join([part for part in data.parts[:3] if len(part)])
    yield _reading(data, rows)
    if mixture := first_that_can(capabilities.Profiles):
        yield _classes(mixture, winner, rows)
    if not data.schema.image_shape and len(data.schema) > 1:  # pixels go with their neighbours
        yield _associations(rows, data.schema)
    if scorer := first_that_can(*[capabilities.Gaps] * rows.has_gaps):
        yield unlikely_section(data, scorer, winner, out_of_fold)
    splits, fitted = fold or (data, winner)
    yield samples_section(splits, [fitted, *ranked[1:]], bool(fold))


def _reading(data: Splits, rows: Batch) -> Section:
    schema, summary = data.schema, data.summary
    noun = "images" if schema.image_shape else "sequences" if schema.alphabet else "rows"
    unit = "pixels" if schema.image_shape else "sites" if schema.alphabet else "columns"
    kinds = ", ".join(f"{len(names):,} {kind}" for kind, names in summary.variables.items())
    if len(summary.variables) == 1:
        kinds = f"all {next(iter(summary.variables))}"
    text = f"There are {len(rows):,} {noun} of {len(schema):,} {unit} ({kinds}). "
    if len(data.train) < len(rows):
        parts = [f"{n:,} {part}" for part, n in summary.rows.items() if n]
        text += f"They are split into {joined(parts)} rows. "
    if summary.missing_share:
        text += f"Of the cells, {percent(summary.missing_share)} are missing. "
    if summary.named is False:
        text += "There is no header, so the columns are numbered from 0."
    title = "How the data was read"
    if schema.image_shape:
        return Section(title, [text, *summary.notes])

    some = spread(rows, MOST_CELLS // len(schema))
    levels = Levels(schema, some, n_bins=2)
    counts, gaps = levels.counts(levels.of(some)), some.missing.sum(dim=0).tolist()
    lines = [(shortened(name), "left out", why, None) for name, why in summary.left_out.items()] + [
        (
            name_of(schema, place),
            variable.kind,
            _values(schema, place, counts[place]) if variable.values else _range(some, place),
            percent(gaps[place] / len(some)) if gaps[place] else None,
        )
        for place, variable in enumerate(schema.variables)
    ]
    frame = pd.DataFrame(lines, columns=["column", "read as", "values", "missing"])
    note = "Check these before you trust the rest. The commonest values come first."
    if len(some) < len(rows):
        note += f" Shares are of {len(some):,} evenly spaced rows."
    table = Table("columns", "Columns", note, frame.dropna(axis=1, how="all"), shown=COLUMNS_SHOWN)
    return Section(title, [text, *summary.notes[:COLUMNS_SHOWN]], [table])


def _values(schema: Schema, variable: int, counts: np.ndarray) -> str:
    commonest, total = np.argsort(-counts, kind="stable"), max(1, counts.sum())
    shown = ", ".join(
        f"{value_of(schema, variable, code)} ({percent(counts[code] / total)})"
        for code in commonest[:VALUES_SHOWN]
    )
    return shown + f" and {len(counts) - VALUES_SHOWN:,} more" * (len(counts) > VALUES_SHOWN)


def _range(rows: Batch, variable: int) -> str:
    seen = rows.values[:, variable]
    seen = seen if rows.observed is None else seen[rows.observed[:, variable]]
    return f"{seen.min():g} to {seen.max():g}, median {seen.median():g}" if len(seen) else ""


def _classes(mixture: Model[Any], winner: Model[Any], rows: Batch) -> Section:
    schema, traits, title = mixture.schema, class_traits(mixture, rows, CLASSES_SHOWN), "Classes"
    if (n := len(traits.shares)) == 1:
        return Section(title, ["The best mixture finds no classes of rows that differ."])
    text = f"The best mixture sorts the rows into {traits.n_merged or n:,} classes. "
    if traits.n_merged:
        text += f"Those that are alike, or empty, are merged here into {n}. "
    else:
        text += "That number was chosen to predict well, so some may be shades of one group. "
    if mixture is not winner:
        text += f"The best model is `{winner.name}`, but a mixture is easier to read."
    if schema.image_shape:
        expected = [np.bincount(traits.variables, own * traits.codes) for own in traits.within]
        means = as_images(expected, schema)
        shares = ", ".join(map(percent, traits.shares))
        caption = f"The mean image of each class. Their shares are {shares}."
        return Section(
            title, [text], charts=[Chart("classes", caption, grid([("", means)], side=0.9))]
        )
    tables = (_class_summaries(schema, traits), _profiles(schema, traits))
    return Section(title, [text], [table for table in tables if len(table.frame)])


def _trait(schema: Schema, traits: Traits, trait: int) -> str:
    variable = traits.variables[trait]
    if not schema.sizes[variable]:
        return f"mean {name_of(schema, variable)}"
    return f"{name_of(schema, variable)} = {value_of(schema, variable, traits.codes[trait])}"


def _most_telling(traits: Traits, telling: np.ndarray, most: int) -> list[int]:
    """No more than one trait of a variable."""
    order = np.argsort(-telling, kind="stable")
    firsts = np.sort(np.unique(traits.variables[order], return_index=True)[1])
    return [trait for trait in order[firsts[:most]].tolist() if telling[trait] >= TELLING]


def _class_summaries(schema: Schema, traits: Traits) -> Table:
    def described(number: int, trait: int) -> str:
        own, overall = (
            percent(figure) if schema.sizes[traits.variables[trait]] else f"{figure:.4g}"
            for figure in (traits.within[number, trait], traits.overall[trait])
        )
        return f"{_trait(schema, traits, trait)}: {own}, against {overall}"

    lines = []
    for number in range(len(traits.shares)):
        telling = _most_telling(traits, traits.telling[number], TRAITS_OF_A_CLASS)
        marks = ";\n".join(described(number, trait) for trait in telling) or "nothing much"
        lines.append((str(number + 1), percent(traits.shares[number]), marks))
    frame = pd.DataFrame(lines, columns=["class", "share of rows", "what sets it apart"])
    if traits.sizes is not None:
        frame.insert(2, "ones in a row", traits.sizes)
    note = "Each figure is the mixture's for the class, against its figure for all rows."
    return Table("classes", "What sets each class apart", note, frame, decimals=1)


def _profiles(schema: Schema, traits: Traits) -> Table:
    sizes, n = np.array(schema.sizes)[traits.variables], len(traits.shares)
    best = [_most_telling(traits, own, TRAITS_SHOWN // n) for own in traits.telling]
    is_zero = (sizes == 2) & (traits.codes == 0)  # a binary variable is shown by its 1
    chosen = sorted(
        {trait + int(is_zero[trait]) for trait in chain(*best)},
        key=lambda trait: (traits.within[:, trait].argmax(), trait),
    )
    figures = np.vstack([traits.overall, traits.within]).T[chosen]
    frame = pd.DataFrame(figures, columns=["all rows", *(f"class {k + 1}" for k in range(n))])
    frame.insert(0, "value", [_trait(schema, traits, trait) for trait in chosen])
    shades = np.pad(figures * (sizes[chosen, None] > 0), ((0, 0), (1, 0)))
    note = "How likely each class is to have a value, for the values that differ most among them."
    return Table("class-profiles", "Profiles", note, frame, shades=shades.tolist())


def _associations(rows: Batch, schema: Schema) -> Section:
    found, title = associations(rows, schema, PAIRS_SHOWN), "The strongest associations"
    text = "These pairs go together most strongly in the data itself, whatever the model. "
    text += "A third column may be the cause of both. "
    if not found.strongest:
        text = "No two columns go together more than chance would explain. "
    if schema.alphabet:
        text += "A pair of sites is counted in the sequences that have a residue at both. "
    if found.n_rows < len(rows) or found.n_variables < len(schema):
        text += f"The {found.n_variables:,} most varied columns were counted, "
        text += f"in {found.n_rows:,} rows."
    lines = [
        {
            "where": f"{name_of(schema, pair.first)} = {shortened(pair.first_value)}",
            "this is likelier": f"{name_of(schema, pair.second)} = {shortened(pair.second_value)}",
            "there": percent(pair.share_with),
            "elsewhere": percent(pair.share_without),
            "rows with both": pair.n_rows,
            "strength": pair.strength,
        }
        for pair in found.strongest
    ]
    if not lines:
        return Section(title, [text])
    where, then, there, elsewhere, *_ = lines[0].values()
    note = (
        f"The first line reads: of the rows with {where}, {there} have {then}; of the other rows, "
        f"{elsewhere} do."
    ).replace("`", "'") + " `strength` is Cramér's V of the two columns, from 0 to 1."
    return Section(title, [text], [Table("associations", "Pairs", note, pd.DataFrame(lines))])
