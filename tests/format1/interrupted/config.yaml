ais: {}
seed: 1
budget: 120
runs: people
trainer:
  accelerator: cpu
  devices: 1
  enable_progress_bar: true
evaluation:
  masks: null
  hidden_share: 0.5
  rows: 300
  effort: 1
  pictures: true
model:
  family: mixture
  epochs: 3
  batch_size: null
  patience: null
  n_components: 12
  alpha: 0.1
  start: rows
  restarts: 1
  tolerance: 0.0
data:
  path: people.csv
  valid_path: null
  test_path: null
  header: null
  image_shape: null
  label: camp
  ignore:
  - id
  - height
  - grade
  one_hot:
  - colour
  categorical: []
  space: binary
  thresholds:
    age: 40.0
  held_out: 0.15
  split_seed: 0
recipe: quick
logger:
  kind: csv
fingerprint: 3d6f94e488bb7353
id: 2b6d51db7fa0e08b
