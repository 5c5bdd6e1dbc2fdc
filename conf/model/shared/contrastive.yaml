# @package model
n_hidden: null
epochs: null
batch_size: null
patience: null       # validations without a gain before training stops
persistent: null     # PCD-k, or CD-k if false
k: null              # sweeps an update
n_chains: null
burn_in: null        # sweeps before the first update
optimizer: null      # adam or sgd
learning_rate: null
momentum: null
decay: null          # the learning rate falls linearly to zero
weight_decay: null   # the factor of an L2 penalty
sparsity: null       # the factor of an L1 penalty
clip_norm: null
centred: null
weight_scale: null   # at the start
hidden_bias: null    # at the start
balancing_rounds: null  # corrections of the modes' shares after the last update
