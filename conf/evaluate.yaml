defaults:
  - hydra_setup
  - annealing
  - launcher: null
  - _self_

run: ???  # a run's folder; results go under its evaluations/
module: null  # FILE.CLASS, if the model is your own

data:  # where the run's data is now, if it has moved
  path: null
  valid_path: null
  test_path: null
  folder: null

trainer:
  accelerator: auto
