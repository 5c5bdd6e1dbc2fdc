"""Training a circuit to tell classes apart."""

from typing import Any

import torch
from torch import Tensor

from gencomp.circuits.tasks import COUNT, Task
from gencomp.common.draws import uniform_like
from gencomp.data.shifting import shifted
from gencomp.families.circuit.distribution import SumProductNetwork
from gencomp.families.circuit.training import CircuitAdam
from gencomp.families.rat_classifier.options import ClassifierOptions
from gencomp.fitting.base import VALIDATION
from gencomp.rows.batch import Batch


class HybridAdam(CircuitAdam):
    """Lowers λ·CE - (1 - λ)·log p(x) / variables."""

    merit = "validation/merit"

    def __init__(self, options: ClassifierOptions) -> None:
        super().__init__([options.learning_rate], options.decay)
        self.options = options

    def update(
        self, network: SumProductNetwork, optimizer: Any, batch: Batch, generator: torch.Generator
    ) -> Tensor:
        """∂(-loss) / ∂ log S_c = λ·([c = y] - p(c | x)) + (1 - λ)·p(c | x) / variables."""
        options, schema, labels = self.options, network.schema, batch.labels
        assert labels is not None and schema.classes is not None
        if options.shift and schema.image_shape:
            batch = shifted(batch, schema.image_shape, options.shift, generator)
        if options.keep_inputs < 1:
            batch = batch.hide(uniform_like(batch.values, generator) >= options.keep_inputs)
        truth = labels[:, None] == torch.arange(len(schema.classes), device=labels.device)
        share = (1 - options.ce_weight) / len(schema) - options.ce_weight
        task = Task(COUNT, generator, options.keep_sums, options.ce_weight * truth.float(), share)
        log_likelihood = network.set_gradients(batch, task)
        optimizer.step()
        return log_likelihood

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        assert rows.labels is not None
        labels, posterior = rows.labels.cpu(), model.predict_proba(rows)
        log_likelihood = model.likelihood(rows).mean
        accuracy = rows.mean((posterior.argmax(dim=1) == labels).double())
        fit = rows.mean(posterior[torch.arange(len(labels)), labels].clamp(min=1e-9).log())
        # Cross-entropy alone would stop too early: it turns while accuracy still rises.
        weight = self.options.ce_weight
        merit = weight * (accuracy + 0.02 * fit) + (1 - weight) * log_likelihood / rows.shape[1]
        return {"validation/accuracy": accuracy, self.merit: merit, VALIDATION: log_likelihood}
