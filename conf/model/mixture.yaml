family: mixture
n_components: null
alpha: null       # added to each component's counts of ones and of zeros
start: null       # rows (smoothed training rows) or uniform (means from 0.25 to 0.75)
epochs: null      # EM iterations of each restart
tolerance: null   # stop when an iteration gains less, in nats a row
restarts: null
keep_empty: null  # else an empty component takes half of a large one
batch_size: null  # set it for mini-batch EM
patience: null
