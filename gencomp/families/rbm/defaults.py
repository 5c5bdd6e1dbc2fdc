"""The options that suit a machine to its data, and those that `compare` tries."""

import math
from typing import Any

from gencomp.families.rbm.options import RBMOptions
from gencomp.models.options import OFF, ModelOptions
from gencomp.models.recipes import Problem, ramp

VALIDATIONS = 20
FEW_CELLS, MANY_CELLS = 8000, 200_000  # rows · units, between which training grows to full length
VAST_CELLS = 20_000_000  # from here on, a table is trained as the images are
FEWEST_UPDATES = 80
MOST_LISTED = 2**15  # states · units of an exact gradient, on a small table
CHAIN_OPTIONS = {"persistent", "k", "n_chains", "collapsed_sweeps", "sites"}


def largeness(problem: Problem) -> float:
    """0 for a small table, which a few large steps fit as well as its rows allow, up to 1."""
    return ramp(problem.n_rows * problem.width, (FEW_CELLS, MANY_CELLS), 0, 1)


def training_length(problem: Problem, updates: float, largest_batch: float) -> dict[str, Any]:
    """Small tables get fewer updates, in larger batches."""
    size, n_rows = largeness(problem), problem.n_stored
    if size == 1:
        return problem.batching(updates, largest_batch)
    updates = FEWEST_UPDATES * (problem.lengths.get("updates", updates) / FEWEST_UPDATES) ** size
    batches = math.ceil(n_rows / (512 - 256 * size))
    return {"batch_size": math.ceil(n_rows / batches), "epochs": math.ceil(updates / batches)}


def count_updates(problem: Problem, length: dict[str, Any], asked: ModelOptions) -> int:
    length = length | {key: getattr(asked, key) for key in length.keys() & asked.model_fields_set}
    batches = math.ceil(problem.n_stored / (length["batch_size"] or problem.n_stored))
    return int(length["epochs"] * batches)


def learning_rate(problem: Problem, updates: int, few_cells: float, many_cells: float) -> float:
    size = largeness(problem)
    few_cells *= math.sqrt(min(4, FEWEST_UPDATES / updates))
    return float(f"{few_cells ** (1 - size) * many_cells**size:.3g}")


def contrastive_defaults(
    problem: Problem, n_hidden: int, asked: RBMOptions, n_listed: float
) -> dict[str, Any]:
    """An exact gradient would list `n_listed` states."""
    size, n_rows = largeness(problem), problem.n_rows
    is_cheap = n_listed * (problem.width + n_hidden) <= MOST_LISTED * 8**size
    # Whoever sets an option of the chains means to use them.
    is_exact = is_cheap and not asked.model_fields_set & CHAIN_OPTIONS
    is_exact = bool(asked.unless_set("exact_gradient", is_exact))
    is_table = _is_binary_table(problem)
    is_sharp = is_table and size > 0.5
    if is_table:  # its collapsed sweeps do more than further ordinary ones would
        updates, largest_batch = max(1200, n_rows // 7), problem.by_rows(256, 512)
        sweeps = problem.by_rows(5, 10)
    else:
        updates, largest_batch, sweeps = max(1500, n_rows // 4), 512, 10
    length = training_length(problem, min(7000, updates), largest_batch)
    n_chains = problem.by_rows(128, 512) if is_table else max(128, length["batch_size"])
    updates = count_updates(problem, length, asked)
    # With many rows the prior suffices, and a noisy curve could only stop us too early.
    patience = round(problem.by_rows(10, 2 * VALIDATIONS))
    # A softmax unit is on less often than a binary one, so its weights get less gradient.
    share_of_binary = problem.schema.sizes.count(2) / problem.width
    sparse_bias = -2 - ramp(n_hidden, (50, 200), 0, 2 * share_of_binary)
    rate = 0.02 - share_of_binary * (problem.by_rows(0, 0.013) if is_table else 0.013)
    return length | {
        "learning_rate": learning_rate(problem, updates, 0.08, rate),
        "n_hidden": n_hidden,
        "exact_gradient": is_exact,
        "n_chains": round(512 + size * (n_chains - 512)),
        "k": round(3 + size * (sweeps - 3)),
        "collapsed_sweeps": int(is_sharp and not is_exact and n_hidden <= 3 * problem.width),
        "copies": 0.5 * is_sharp,
        "sparsity": _sparsity(problem),
        "weight_decay": 0.0 if is_sharp else _weight_decay(problem),
        # Under that prior, small weights on rarely active units would never leave zero.
        "weight_scale": round(min(0.3, max(0.01, 8 / math.sqrt(n_hidden * problem.width))), 3),
        "hidden_bias": ramp(n_hidden, (10, 50), -1, problem.by_rows(-2, sparse_bias)),
        "patience": patience if size > 0.5 and patience < 2 * VALIDATIONS else OFF,
        "balancing_rounds": 5 if size > 0.5 and not is_exact else 0,
    }


def contrastive_search(problem: Problem) -> list[dict[str, Any]]:
    """The default; a gentle random start under both penalties; a heavier and a lighter penalty."""
    random_start = {"copies": 0.0, "collapsed_sweeps": 0, "weight_decay": _weight_decay(problem)}
    # With many columns that are often on, few chains lose a mode, and the weights then run away.
    random_start |= {"learning_rate": 0.007, "k": 10, "n_chains": 512}
    if largeness(problem) <= 0.5 or not _is_binary_table(problem):
        random_start = {"weight_decay": 4 * _weight_decay(problem)}
    return [{}, random_start, *({"sparsity": k * _sparsity(problem)} for k in (3, 0.25))]


def _is_binary_table(problem: Problem) -> bool:
    """Its columns may repeat and exclude one another, which takes a few large weights."""
    schema, n_cells = problem.schema, problem.n_rows * problem.width
    return schema.is_binary and schema.image_shape is None and n_cells < VAST_CELLS


def _sparsity(problem: Problem) -> float:
    """A Laplace prior on the weights."""
    return min(1e-3, 2.5 / problem.n_rows)


def _weight_decay(problem: Problem) -> float:
    return min(2e-3, 5 / problem.n_rows)
