"""Mixtures, trained by EM."""

from typing import Any

from gencomp.common.memory import require_room
from gencomp.common.seeds import stream
from gencomp.em.loop import Schedule
from gencomp.families.mixture.distribution import BernoulliMixture, MixtureOfProducts
from gencomp.families.mixture.options import MixtureOptions
from gencomp.fitting.base import Fitting
from gencomp.fitting.em import ExpectationMaximisation
from gencomp.models.model import Model
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.batch import Batch

WORK = (1e7, 3e10)  # rows · values · components, from a small table's to the images'
SMALL_WORK = (2e5, 1e7)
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
        # Who names K for a small table compares optima, and EM creeps towards a flat one.
        care = ramp(work, SMALL_WORK, 1, 0) if asked.unless_set("n_components", 0) else 0
        epochs = round(ramp(work, WORK, 1000, 200) + 2000 * care)
        if "work" in problem.lengths:
            epochs = min(100, max(6, int(problem.lengths["work"] / work)))
        return {
            "n_components": n_components,
            "epochs": epochs,
            "tolerance": float(f"{10 ** (ramp(work, WORK, -7, -2) - care):.2g}"),
            "restarts": min(10, max(1, int(1e8 / work))) + round(10 * care),
        }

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
            options.epochs, *steps, tolerance=options.tolerance, restarts=options.restarts
        )

    def fitting(self) -> Fitting:
        options = self.options
        stride = min(WORK_AN_EPOCH // self.n_parameters, options.epochs // 20)
        is_plain = not (options.batch_size or options.patience)
        return ExpectationMaximisation(self.schedule, max(1, stride * is_plain))
