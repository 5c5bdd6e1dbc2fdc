"""Mixtures, trained by EM."""

from typing import Any

from gencomp.common.memory import require_room
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.splits import Splits
from gencomp.em.loop import Schedule
from gencomp.families.mixture.distribution import BernoulliMixture, MixtureOfProducts
from gencomp.families.mixture.options import MixtureOptions
from gencomp.fitting.base import Fitting
from gencomp.fitting.em import ExpectationMaximisation
from gencomp.models.model import Model
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

WORK = (1e7, 3e10)  # rows · values · components, from a small table's to the images'
MOST_CLASSES = 30  # that anyone reads as latent classes
CLOSE_ENOUGH = 1e-4  # nats over all rows
MOST_CELLS = 2**26  # accelerated EM holds a few bytes for each
MOST_COMPILED_WORK = 2e9  # cells · components; beyond it, matrix products in float32 win
WORK_AN_EPOCH = 10_000  # parameters · iterations; less would not pay for a trainer's epoch


class Mixture(Model[MixtureOptions]):
    """A latent class model: given its class, a row's variables are independent.

    classes = gencomp.fit(gencomp.Mixture(n_components=3), x).memberships(x)
    """

    family = "mixture"
    options_class = MixtureOptions

    def sizing(self, problem: Problem, asked: MixtureOptions) -> dict[str, Any]:
        fitting = max(1, min(problem.ceiling // (problem.width + 1), problem.n_rows))
        n_components = asked.unless_set("n_components", fitting)
        work = problem.n_rows * problem.width * n_components
        is_few, n_cells = n_components <= MOST_CLASSES, problem.n_stored * problem.n_variables
        pays = n_cells <= MOST_CELLS and (is_few or n_cells * n_components <= MOST_COMPILED_WORK)
        is_possible = _can_accelerate(problem.schema, asked)
        accelerate = bool(asked.unless_set("accelerate", pays and is_possible))
        epochs, tolerance = round(ramp(work, WORK, 1000, 200)), 10 ** ramp(work, WORK, -7, -2)
        restarts = min(10, max(1, int(1e8 / work)))
        # Who names K compares optima by their sums over all rows, and EM creeps towards a flat one.
        # Batches never come to rest, and the paper's runs on the images stop early.
        stops_early = asked.batch_size or (problem.has_preset_sizes and not accelerate)
        if asked.unless_set("n_components", 0) and (is_few or work < WORK[0]) and not stops_early:
            epochs = round(ramp(work, WORK, 3000, 1000))
            tolerance = min(1e-8, CLOSE_ENOUGH / problem.n_rows)
            if accelerate:  # more classes have more optima
                restarts = min(100, max(20, 10 * n_components), max(1, int(2e9 / work)))
            elif work < WORK[0] / 10:
                restarts = 20
        if "work" in problem.lengths:
            epochs = min(100, max(6, int(problem.lengths["work"] / work)))
        return {
            "n_components": n_components,
            "epochs": epochs,
            "tolerance": float(f"{tolerance:.2g}"),
            "restarts": restarts,
            "accelerate": accelerate,
        }

    def check(self, data: Splits) -> None:
        if self.options.accelerate and not _can_accelerate(self.schema, self.options):
            raise InputError(
                "model.accelerate takes discrete variables and a tolerance above 0, and neither "
                "batch_size nor patience."
            )

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return [{"alpha": alpha} for alpha in (0.01, 0.1, 1.0)]

    def build(self) -> BernoulliMixture | MixtureOfProducts:
        require_room(self.name, self.options.n_components * (self.schema.width + 1))
        return (BernoulliMixture if self.schema.is_binary else MixtureOfProducts)(
            self.schema, self.options
        )

    def start(self, rows: Batch) -> BernoulliMixture | MixtureOfProducts:
        mixture = self.build()
        if isinstance(mixture, MixtureOfProducts):
            mixture.features.standardise(rows, one_scale=self.schema.image_shape is not None)
        mixture.initialise(rows, stream(self.seed, "start"))
        return mixture

    @property
    def schedule(self) -> Schedule:
        options = self.options
        steps = (0.5, 0.02) if options.batch_size else (1.0, 1.0)
        return Schedule(
            options.epochs, *steps, 0.0, options.tolerance, options.restarts, options.accelerate
        )

    def fitting(self) -> Fitting:
        options = self.options
        stride = min(WORK_AN_EPOCH // self.n_parameters, options.epochs // 20)
        is_plain = not (options.batch_size or options.patience)
        return ExpectationMaximisation(self.schedule, max(1, stride * is_plain))


def _can_accelerate(schema: Schema, options: MixtureOptions) -> bool:
    return (
        all(schema.sizes) and options.tolerance > 0 and not (options.batch_size or options.patience)
    )
