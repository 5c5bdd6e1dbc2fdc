defaults:
  - shared/circuit
  - _self_

family: rat_classifier
depth: null           # D
n_replicas: null      # R
n_inputs: null        # I
n_sums: null          # S
ce_weight: null       # λ in λ·CE - (1 - λ)·log p(x) / variables [1]
keep_inputs: null     # the share of inputs that dropout keeps
keep_sums: null       # and of the products under each sum
shift: null           # the share of training images that are moved by a pixel
decay: null           # the learning rate falls linearly to zero
learn_variance: null  # of Gaussian leaves [false]
deviation: null       # of Gaussian leaves, in those of the data
sum_noise: null       # the spread of the sums' logits at the start
