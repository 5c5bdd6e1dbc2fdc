defaults:
  - hydra_setup
  - annealing
  - launcher: null
  - _self_

run: ???  # a run's folder; results go under its evaluations/

trainer:
  accelerator: auto
