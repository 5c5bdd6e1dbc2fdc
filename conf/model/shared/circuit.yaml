# @package model
optimizer: null       # em or adam
epochs: null
batch_size: null
patience: null        # validations without a gain before training stops
start: null           # rows (leaves near training rows) or noise
learning_rate: null   # Adam's
step_size: null       # EM's first; it falls quadratically to the last
last_step_size: null
momentum: null        # of EM's running counts
alpha: null           # EM's pseudo-count for leaves
sum_alpha: null       # and for sums
shrinkage: null       # pseudo-rows for each leaf, at the overall rates; suits sparse data
