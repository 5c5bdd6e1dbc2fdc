"""Each family's options. They are apart from torch, so that a command checks them at once."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gencomp.common.settings import Settings, later_option


class ModelOptions(Settings):
    epochs: PositiveInt = 1
    batch_size: PositiveInt | None = None  # None: all rows at once
    patience: PositiveInt | None = None  # validations without a gain; set, the best weights stay


class IndependentOptions(ModelOptions):
    alpha: NonNegativeFloat = 1.0


class MixtureOptions(ModelOptions):
    n_components: PositiveInt = 800
    alpha: NonNegativeFloat = 0.1
    start: Literal["rows", "uniform"] = "rows"
    restarts: PositiveInt = 1
    tolerance: NonNegativeFloat = 1e-3
    keep_empty: bool = later_option(False)


class CircuitOptions(ModelOptions):
    optimizer: Literal["em", "adam"] = "em"
    start: Literal["rows", "noise"] = "rows"
    learning_rate: PositiveFloat = 1e-3  # Adam's
    step_size: float = Field(0.3, gt=0, le=1)  # EM's first; it falls to `last_step_size`
    last_step_size: float = Field(0.001, gt=0, le=1)
    momentum: float = Field(0.8, ge=0, lt=1)
    alpha: NonNegativeFloat = 0.01  # EM's pseudo-count for leaves
    sum_alpha: NonNegativeFloat = 0.01
    shrinkage: NonNegativeFloat = 0.0  # pseudo-rows for each leaf, at the overall rates


class SPNOptions(CircuitOptions):
    region_graph: Literal["random", "spatial", "learned"] = "spatial"
    n_replicas: PositiveInt = 20
    n_components: PositiveInt = 12
    depth: PositiveInt = 4


class RATOptions(CircuitOptions):
    depth: PositiveInt = 4  # D
    n_replicas: PositiveInt = 20  # R
    n_inputs: PositiveInt = 12  # I
    n_sums: PositiveInt = 12  # S
    n_roots: PositiveInt = 1  # C


class DeepOptions(CircuitOptions):
    region_graph: Literal["random", "spatial", "learned", "bisection", "chow_liu"] = "spatial"
    max_parameters: PositiveInt = 707_664
    width: PositiveFloat | None = None  # states of a region of one bit; else the most that fit
    leaf_size: PositiveInt = 8
    quad: bool = True  # a spatial region is cut both by rows and by columns
    n_replicas: PositiveInt = 1
    ensemble: bool = True  # replicas each learn from all rows, rather than share them out


class ClassifierOptions(CircuitOptions):
    optimizer: Literal["adam"] = "adam"
    start: Literal["rows", "noise"] = "noise"
    depth: PositiveInt = 4  # D
    n_replicas: PositiveInt = 20  # R
    n_inputs: PositiveInt = 15  # I
    n_sums: PositiveInt = 9  # S
    ce_weight: float = Field(1.0, ge=0, le=1)  # λ
    keep_inputs: float = Field(0.7, gt=0, le=1)
    keep_sums: float = Field(1.0, gt=0, le=1)
    shift: float = Field(0.0, ge=0, le=1)  # the share of training images moved by a pixel
    decay: bool = True
    learn_variance: bool = False
    deviation: PositiveFloat = 1.0  # of Gaussian leaves, in those of the data
    sum_noise: PositiveFloat = 1.5  # at the start; deep layers of even sums pass no gradient


class ContrastiveOptions(ModelOptions):
    n_hidden: PositiveInt = 900
    persistent: bool = True  # PCD-k; or CD-k, whose chains start from the batch
    k: PositiveInt = 10
    n_chains: PositiveInt = 256
    burn_in: NonNegativeInt = 0
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: PositiveFloat = 0.007
    momentum: float = Field(0.0, ge=0, lt=1)
    decay: bool = True  # the learning rate falls linearly to zero
    weight_decay: NonNegativeFloat = 0.0
    sparsity: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    centred: bool = True
    weight_scale: PositiveFloat = 0.01  # at the start
    hidden_bias: float = -4.0  # at the start; few active units mix and generalise better
    balancing_rounds: NonNegativeInt = 5


class BMOptions(ContrastiveOptions):
    n_hidden: PositiveInt = 640
    visible_links: bool = False
    sites: PositiveInt | None = None  # hidden units, chosen at random, that a training sweep draws
    mean_field_passes: PositiveInt = 4
    link_rate: PositiveFloat = (
        0.03  # the links' share of the learning rate; with more they run away
    )


BUILT_IN: dict[str, type[ModelOptions]] = {
    "independent": IndependentOptions,
    "mixture": MixtureOptions,
    "spn": SPNOptions,
    "rat_spn": RATOptions,
    "deep_spn": DeepOptions,
    "rat_classifier": ClassifierOptions,
    "rbm": ContrastiveOptions,
    "bm": BMOptions,
}
