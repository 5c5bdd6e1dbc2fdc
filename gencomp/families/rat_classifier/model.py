"""A RAT-SPN with one root for each class."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from gencomp.circuits import shallow
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import Split, random_splits
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError, UnsuitedError
from gencomp.data.splits import Splits
from gencomp.families.circuit.distribution import SumProductNetwork, Traits
from gencomp.families.circuit.replicas import Replicas
from gencomp.families.rat_classifier.options import ClassifierOptions
from gencomp.families.rat_classifier.training import HybridAdam
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class ClassNetwork(SumProductNetwork):
    """Its root holds the classes' shares, above a sum for each class."""

    def class_posterior(self, rows: Batch) -> Tensor:
        return self.passes.root_posterior(rows)


def _network(schema: Schema, splits: Iterable[Split], options: ClassifierOptions) -> Region:
    if schema.classes is None:
        raise UnsuitedError("A classifier needs labels: give y, or set data.label=COLUMN.")
    sizes = (options.depth, options.n_inputs, options.n_sums, len(schema.classes))
    return Sums([[shallow.rat_spn(len(schema), splits, *sizes)]], 1)


class RATClassifier(Model[ClassifierOptions]):
    """p(x) = Σ_c p(c) · S_c(x), trained to lower λ·CE - (1 - λ)·log p(x) / variables.

    predicted = gencomp.fit(gencomp.RATClassifier(), x, y).predict(x)
    """

    family = "rat_classifier"
    options_class = ClassifierOptions
    uses_labels = True

    def sizing(self, problem: Problem, asked: ClassifierOptions) -> dict[str, Any]:
        replicas = Replicas(_network, problem.schema, asked, not asked.learn_variance)
        smallest = 8 * replicas.size_of_one(dict.fromkeys(replicas.widths, 5))
        chosen = replicas.within(problem.budget or max(problem.ceiling, smallest))
        chosen |= problem.batching(min(9000, max(1000, problem.n_rows // 3)), 256) | {
            "patience": 40
        }
        usual_keep = 0.7
        # With any weight on log p(x), the leaves have to fit the pixels as they are.
        if (shape := problem.schema.image_shape) and asked.ce_weight == 1:
            chosen["deviation"] = 2.5  # wide leaves keep the sums soft, which generalises better
            if min(shape[:2]) >= 16:
                chosen["shift"], usual_keep = 0.5, 0.9
        # Few variables cannot stand in for one another.
        chosen["keep_inputs"] = ramp(problem.n_variables, (30, 80), 0.95, usual_keep)
        if shallow.capped_depth(4, problem.n_variables) < 4:  # noise barely parts shallow leaves
            chosen |= {"start": "rows", "sum_noise": 0.1}
        return chosen

    def check(self, data: Splits) -> None:
        labels = torch.cat([part.labels for part in data.parts[:3] if part.labels is not None])
        if unlabelled := int((labels < 0).sum()):
            raise InputError(f"{unlabelled:,} rows have no label; fill them in or remove them.")
        if len(self.classes) > max(20, len(data.train) // 2):
            raise InputError(f"The labels take {len(self.classes):,} values; are they classes?")
        if self.options.shift and not self.schema.image_shape:
            raise InputError("model.shift needs images; set image_shape.")

    @property
    def _traits(self) -> Traits:
        return Traits(self.options.start, unit_variance=not self.options.learn_variance)

    def start(self, rows: Batch) -> ClassNetwork:
        options, n = self.options, self.options.n_replicas
        replicas = Replicas(_network, self.schema, options, not options.learn_variance)
        root = replicas.graph(n, lambda: random_splits(n, self.seed))
        network = ClassNetwork(self.schema, root, self._traits).started(
            rows, stream(self.seed, "start")
        )
        network.features.scales[torch.from_numpy(network.features.sizes == 0)] *= options.deviation
        network.sum_logits.normal_(std=options.sum_noise, generator=stream(self.seed, "sums"))
        assert rows.labels is not None
        counts, layout = rows.labels.bincount(minlength=len(self.classes)), network.layout
        shares_at = layout.table_starts[-1] - layout.n_leaf_entries
        network.sum_logits[shares_at:][: len(counts)] = (counts + 1.0).log()
        return network

    def restore(self, state: Mapping[str, Tensor]) -> ClassNetwork:
        return ClassNetwork.restored(self.schema, state, self._traits)

    def fitting(self) -> Fitting:
        return HybridAdam(self.options)
