"""The fully visible Boltzmann machine: Ising and Potts models."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.circuits import information
from gencomp.common.chunks import spread
from gencomp.common.memory import require_memory
from gencomp.common.seeds import stream
from gencomp.common.settings import UnsuitedError
from gencomp.families.pairwise.distribution import VisibleMachine
from gencomp.families.pairwise.fitting import PersistentDivergence, PseudoLikelihood
from gencomp.families.pairwise.options import PairwiseOptions
from gencomp.families.rbm.defaults import count_updates, largeness, learning_rate, training_length
from gencomp.fitting.base import Fitting
from gencomp.gibbs.units import units_of
from gencomp.models.model import Model
from gencomp.models.options import OFF
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.batch import Batch


class Pairwise(Model[PairwiseOptions]):
    """p(x) = exp(Σ_i h_i(x_i) + Σ_i<j J_ij(x_i, x_j)) / Z.

    direct_ties = gencomp.fit(gencomp.Pairwise(), frame).couplings()
    """

    family = "pairwise"
    options_class = PairwiseOptions
    kinds = ("binary", "categorical")
    starts_from_weights = True

    def sizing(self, problem: Problem, asked: PairwiseOptions) -> dict[str, Any]:
        whole = problem.width + units_of(problem.schema.sizes).n_links
        length = training_length(problem, 1000, 512)
        # A step of every link moves a unit's field by more, the more variables there are.
        rate = ramp(problem.n_variables, (10, 200), 0.05, 0.01)
        updates = count_updates(problem, length, asked)
        return length | {
            "max_parameters": problem.budget if (problem.budget or whole) < whole else OFF,
            "weight_decay": _weight_decay(problem),
            "learning_rate": learning_rate(problem, updates, 5 * rate, rate),
            "k": round(3 + 7 * largeness(problem)),
        }

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        tried = (("pseudo_likelihood", 4), ("pcd", 0.5), ("pcd", 4))
        return [{}, *({"method": m, "weight_decay": _weight_decay(problem, k)} for m, k in tried)]

    def build(self) -> VisibleMachine:
        return VisibleMachine(self.schema, self._all_pairs(), self.seed)

    def start(self, rows: Batch) -> VisibleMachine:
        machine = VisibleMachine(self.schema, self._strongest_pairs(rows), self.seed)
        layer, machine.training_rows = machine.layer, rows
        self.require_within(self.options.max_parameters, layer.n_units + len(machine.links))
        rates = machine.visible_rates.copy_(layer.rates(rows))
        machine.visible_bias.copy_(layer.biases(rates))
        if self.options.method == "pcd":
            n_chains = self.options.n_chains
            require_memory(32 * n_chains * layer.n_units, f"{n_chains:,} chains")
            drawn = layer.draw(rates.expand(n_chains, -1), stream(self.seed, "start"))
            machine.chains = pad(drawn, (0, 1))
        return machine

    def restore(self, state: Mapping[str, Tensor]) -> VisibleMachine:
        return VisibleMachine(self.schema, state["layout_pairs"], self.seed, len(state["chains"]))

    def fitting(self) -> Fitting:
        is_pcd = self.options.method == "pcd"
        return (PersistentDivergence if is_pcd else PseudoLikelihood)(self.options)

    def _all_pairs(self) -> Tensor:
        n = len(self.schema)
        require_memory(32 * n**2, f"A pairwise model of {n:,} variables")
        return torch.triu_indices(n, n, 1)

    def _strongest_pairs(self, rows: Batch) -> Tensor:
        """As many as `max_parameters` allows, by their information given all other variables."""
        layer, most = units_of(self.schema.sizes), self.options.max_parameters
        if most is None or most >= layer.n_units + layer.n_links:
            return self._all_pairs()
        if layer.n_units > information.MOST_INDICATORS:
            raise UnsuitedError(
                f"Pairs are chosen among at most {information.MOST_INDICATORS:,} units, and this "
                f"data has {layer.n_units:,}."
            )
        some = spread(rows.resampled(stream(self.seed, "pairs")), information.ROWS_FOR_STRUCTURE)
        ties = information.conditional_information(information.as_categories(some, self.schema))
        pairs = self._all_pairs()
        pairs = pairs[:, torch.from_numpy(-ties)[pairs[0], pairs[1]].argsort(stable=True)]
        n_links = torch.tensor(layer.widths)[pairs].prod(dim=0).cumsum(dim=0)
        return pairs[:, layer.n_units + n_links <= most]

    def couplings(self) -> pd.DataFrame:
        """The linked pairs by name, as `first` and `second`, with the highest `score` first.

        `norm` is the Frobenius norm of a pair's table in the zero-sum gauge. `score` is that less
        the average product of their norms: what two variables owe to being tied to all.
        """
        self.require_fitted()
        norms, (first, second) = self.coupling_norms(), self.layout_pairs.cpu()
        means = norms.sum(dim=1) / max(1, len(norms) - 1)
        background = (means[first] * means[second] / means.mean()).nan_to_num()
        names, norm = pd.Index([v.name for v in self.schema.variables]), norms[first, second]
        columns = {"score": (norm - background).numpy(), "norm": norm.numpy()}
        frame = pd.DataFrame({"first": names[first.numpy()], "second": names[second.numpy()]})
        ordered = frame.assign(**columns).sort_values("score", ascending=False, kind="stable")
        return ordered.reset_index(drop=True)


def _weight_decay(problem: Problem, factor: float = 1.0) -> float:
    """A Gaussian prior on each link, whose precision is a variable's mean number of units."""
    return float(f"{factor * problem.width / problem.n_variables / problem.n_rows:.3g}")
