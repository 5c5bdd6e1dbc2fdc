"""One of our circuits, with its structure and parameters, compiled by cirkit."""

import numpy as np
from cirkit.pipeline import PipelineContext
from cirkit.symbolic import layers
from cirkit.symbolic.circuit import Circuit
from cirkit.symbolic.initializers import ConstantTensorInitializer
from cirkit.symbolic.parameters import Parameter, SoftmaxParameter, TensorParameter
from cirkit.utils.scope import Scope

from gencomp.circuits.layout import FAN_IN, FIRST, KIND, LAST, LEAVES, OUTER, TABLE_AT, WIDTH


def softmax_of(probabilities):
    logits = ConstantTensorInitializer(np.log(probabilities.clip(1e-30)))
    shape = probabilities.shape
    return Parameter.from_unary(
        SoftmaxParameter(shape), TensorParameter(*shape, initializer=logits)
    )


def cirkit_copy(model):
    """Folded and optimised, which is cirkit at its fastest. Rows must be binary."""
    layout, entries, inputs, outputs = model.layout, model.passes.table.entries.numpy(), {}, []

    def add(layer, parts=()):
        inputs[layer] = list(parts)
        return layer

    def product(parts, kind=layers.HadamardLayer):
        if len(parts) == 1:
            return parts[0]
        return add(kind(parts[0].num_output_units, arity=len(parts)), parts)

    for region in layout.regions:
        width, fan_in, first, last = (int(region[own]) for own in (WIDTH, FAN_IN, FIRST, LAST))
        table = entries[region[TABLE_AT] :][: width * fan_in].reshape(width, fan_in)
        if region[KIND] == LEAVES:
            pairs = zip(layout.variables[first:last], np.hsplit(table, last - first), strict=True)
            leaves = [
                layers.CategoricalLayer(
                    Scope([int(at)]), width, num_categories=2, probs=softmax_of(own)
                )
                for at, own in pairs
            ]
            outputs.append(product([add(leaf) for leaf in leaves]))
            continue
        kind = layers.KroneckerLayer if region[KIND] == OUTER else layers.HadamardLayer
        products = [
            product([outputs[child] for child in layout.children[start:end]], kind)
            for start, end, _ in layout.partitions[first:last]
        ]
        sums = layers.SumLayer(
            fan_in // len(products), width, len(products), weight=softmax_of(table)
        )
        outputs.append(add(sums, products))
    # A classifier's outputs are its classes, below the last sum.
    if model.uses_labels:
        del inputs[outputs.pop()]
    context = PipelineContext(backend="torch", semiring="lse-sum", fold=True, optimize=True)
    return context.compile(Circuit(list(inputs), inputs, outputs[-1:]))
