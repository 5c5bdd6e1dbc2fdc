"""Autoregressive models, and how they spend a budget."""

import math
from bisect import bisect_right
from typing import Any

from gencomp.common.memory import require_memory, require_room
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.families.autoregressive import structure
from gencomp.families.autoregressive.conditionals import n_columns
from gencomp.families.autoregressive.distribution import ChainRule
from gencomp.families.autoregressive.image import ImageNetwork, ImageSizes
from gencomp.families.autoregressive.made import Made, most_direct
from gencomp.families.autoregressive.options import AutoregressiveOptions
from gencomp.families.autoregressive.training import Penalised
from gencomp.fitting.base import Fitting
from gencomp.fitting.gradient import WARM_UP
from gencomp.models.model import Model
from gencomp.models.options import OFF
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

DIRECT_SHARE = 0.25  # of a budget, at most, unless the model is linear
WIDEST_PAIRED = 4000  # columns; direct weights and measuring dependence cost their square
BYTES_A_PAIR = 32  # of columns, while the direct weights are chosen
FEW_VALUES = (500, 50_000)  # in a table; the full penalties would flatten the smallest
SMALLEST_MIXED = 50_000  # parameters; with fewer, bfloat16 saves no time
TABLE_RATE, TINY_RATE, TINY_EPOCHS = 0.02, 0.15, 100


class Autoregressive(Model[AutoregressiveOptions]):
    """p(x) = Π_i p(x_i | the variables before i), by MADE or by layers that pixels share.

    linear = gencomp.fit(gencomp.Autoregressive(n_hidden=0), x)
    """

    family = "autoregressive"
    options_class = AutoregressiveOptions
    kinds = ("binary", "categorical")

    def sizing(self, problem: Problem, asked: AutoregressiveOptions) -> dict[str, Any]:
        chosen = _for_images(problem, asked) or _for_tables(problem, asked)
        return chosen | {"patience": 4, "mixed_precision": problem.ceiling >= SMALLEST_MIXED}

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        if (usual := self.resolve(problem)).n_channels:
            return [{}]
        l1, l2 = usual.l1_penalty, usual.l2_penalty
        # Values that others all but determine need large weights, and so long steps.
        lighter = {"l1_penalty": l1 / 4, "l2_penalty": l2 / 16}
        lighter |= {} if problem.is_tiny else {"learning_rate": 3 * usual.learning_rate}
        return [{}, lighter, {"l1_penalty": 2.5 * l1}, {"order": "entropy"}]

    def build(self) -> ChainRule:
        options, schema = self.options, self.schema
        if options.n_channels:
            sizes = _image_sizes(schema, options, options.n_channels, options.n_hidden)
            require_room(self.name, sizes.n_parameters)
            return ChainRule(schema, ImageNetwork(sizes), self.seed)
        width = sum(map(n_columns, schema.sizes))
        require_room(self.name, options.n_direct + options.n_hidden * (width + 1) + width)
        if options.n_direct or options.order == "dependence":
            require_memory(BYTES_A_PAIR * width**2, f"Pairing {width:,} values")
        made = Made(schema.sizes, options.n_hidden, options.n_direct)
        return ChainRule(schema, made, self.seed)

    def start(self, rows: Batch) -> ChainRule:
        distribution, generator = self.build(), stream(self.seed, "start")
        network = distribution.network
        if isinstance(network, Made):
            structure.initialise(network, rows, self.options.order, generator)
        elif isinstance(network, ImageNetwork):
            network.initialise(generator)
        return distribution

    def fitting(self) -> Fitting:
        return Penalised(self.options.learning_rate, self.options.weight_decay)


def _for_tables(problem: Problem, asked: AutoregressiveOptions) -> dict[str, Any]:
    """Direct weights take their share, hidden units the rest, and direct weights what is left."""
    width, most = problem.width, most_direct(problem.schema.sizes)
    if asked.n_direct > most:
        raise InputError(f"model.n_direct={asked.n_direct}: these variables allow {most}.")
    is_paired, spare = width <= WIDEST_PAIRED, max(0, problem.ceiling - width)
    most *= is_paired or _is_linear(asked)
    reserved = asked.unless_set("n_direct", min(most, int(DIRECT_SHARE * spare)))
    affordable = max(0, spare - reserved) // (width + 1) if problem.n_variables > 1 else 0
    n_hidden = asked.unless_set("n_hidden", affordable)
    strength = ramp(problem.n_rows * problem.n_variables, FEW_VALUES, 0.2, 1.0)
    return _steps_for_tables(problem, asked) | {
        "n_hidden": n_hidden,
        "n_direct": min(most, max(0, spare - n_hidden * (width + 1))),
        "order": "dependence" if is_paired else "given",
        "l1_penalty": 2 * strength,
        "l2_penalty": round(3 * strength, 4),
        "dropout": ramp(max(1, n_hidden), (16, 256), 0.0, 0.3),
    }


def _steps_for_tables(problem: Problem, asked: AutoregressiveOptions) -> dict[str, Any]:
    if not problem.is_tiny or asked.batch_size:
        updates = min(3000, max(1000, problem.n_rows // 5))
        faster = {"learning_rate": TABLE_RATE} if problem.schema.is_binary else {}
        return problem.batching(updates, 128) | faster
    # So short a training starts to decay before it has warmed up, and still reaches TINY_RATE.
    epochs = asked.unless_set("epochs", TINY_EPOCHS)
    rate = round(TINY_RATE * (1 + WARM_UP / epochs), 3)
    return {"batch_size": OFF, "epochs": epochs, "learning_rate": rate}


def _for_images(problem: Problem, asked: AutoregressiveOptions) -> dict[str, Any] | None:
    """None if MADE is to serve: for a table, for its own options, or under a tiny budget."""
    schema, given = problem.schema, asked.model_fields_set
    shape = schema.image_shape or (1, 1)
    if min(shape[:2]) < 2 or len(set(schema.sizes)) > 1:
        if asked.n_channels:
            raise InputError(
                f"model.n_channels={asked.n_channels} takes images of at least 2×2 pixels, all "
                "with the same values; give an image_shape."
            )
        return None
    is_reordered = "order" in given and asked.order != "given"
    wants_made = asked.n_direct or is_reordered or _is_linear(asked)
    suited = 4 * round(ramp(problem.ceiling, (2000, 500_000), 2, 12))
    n_channels = asked.unless_set("n_channels", 0 if wants_made else suited)
    if n_channels and wants_made:
        raise InputError("n_hidden=0, n_direct and order are MADE's; set model.n_channels=0.")

    def count(n_hidden: int) -> int:
        return _image_sizes(schema, asked, n_channels, n_hidden).n_parameters

    n_hidden = bisect_right(range(1, math.isqrt(problem.ceiling)), problem.ceiling, key=count)
    if not n_channels or not (n_hidden or "n_channels" in given):
        return None
    return problem.batching(min(3000, max(1000, problem.n_rows // 22)), 128) | {
        "n_channels": n_channels,
        "n_hidden": max(1, n_hidden),
        "order": "given",
        "learning_rate": 0.015,
        "weight_decay": 0.2,
        "dropout": ramp(max(1, n_hidden), (16, 256), 0.0, 0.2),
    }


def _is_linear(asked: AutoregressiveOptions) -> bool:
    return "n_hidden" in asked.model_fields_set and not asked.n_hidden


def _image_sizes(
    schema: Schema, options: AutoregressiveOptions, n_channels: int, n_hidden: int
) -> ImageSizes:
    assert schema.image_shape is not None
    columns = n_columns(schema.sizes[0])
    return ImageSizes(
        schema.image_shape, columns, n_channels, options.n_layers, options.radius, n_hidden
    )
