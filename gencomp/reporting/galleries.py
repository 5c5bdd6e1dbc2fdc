"""The report's images: data, reconstructions, completions, samples, filters and regions."""

from collections.abc import Iterator

from gencomp.common.settings import InputError
from gencomp.evaluation.stored import COLUMNS, WHITE
from gencomp.reporting.catalogue import Dataset, Entry
from gencomp.reporting.pictures import Examples, Lines, grid, picture_lines
from gencomp.reporting.published import paper_name
from gencomp.reporting.style import Chart

CAPTIONS = {
    "reconstruction": "Reconstructions, with every pixel observed.",
    "completion": "Completions; blue is hidden.",
    "samples": "Samples.",
    "filters": "A mixture's largest components, and a machine's strongest weights (grey is 0).",
}


def galleries_of(dataset: Dataset) -> Iterator[Chart]:
    drawn = [entry for entry in dataset.entries if entry.runs[0].examples]
    if not drawn:
        return
    title, slug, first = dataset.title, dataset.slug, drawn[0].runs[0].examples
    lines = [*_grey_line(dataset), ("binary", first["originals"])]
    yield Chart(f"data-{slug}", "Test images.", grid(lines, title))
    shown = _one_of_each(drawn)
    for name in dict.fromkeys(key for _, own in shown for key in picture_lines(own)):
        lines = []
        for label, examples in shown:
            own = picture_lines(examples).get(name, ("", []))[1]
            if name in ("samples", "filters"):
                lines += [(label, images) for _, images in own[:1]]
            elif own:  # the models share the first lines
                lines += [*([] if lines else own[:-2]), (label, own[-2][1]), own[-1]]
        yield Chart(f"{name}-{slug}", CAPTIONS[name.split("-")[0]], grid(lines, title))
    graphs = {
        str(entry.result["options"]["region_graph"]): entry.runs[0].examples["regions"]
        for entry in drawn
        if entry.family == "spn"
    }
    if graphs:
        caption = "The leaf regions of the SPN's first replicas."
        yield Chart(f"regions-{slug}", caption, grid([*graphs.items()], title, "tab20"))


def _one_of_each(entries: list[Entry]) -> list[tuple[str, Examples]]:
    """The best of each family under each recipe."""
    best = {(entry.family, entry.recipe): entry for entry in reversed(entries)}.values()
    kept = [e for e in entries if any(e is own for own in best) and e.family != "independent"]
    return [(entry.label, entry.runs[0].examples) for entry in kept or entries[:1]]


def _grey_line(dataset: Dataset) -> Lines:
    """The package has only the bits, so this needs the originals (see docs/data.md)."""
    if (name := paper_name(dataset)) is None:
        return []
    from gencomp.data.idx import read_originals  # slow to import

    try:
        images = read_originals(name, None, download=False)["test_images"]
    except InputError:
        return []
    return [("grey", images[:COLUMNS].clip(max=WHITE))]
