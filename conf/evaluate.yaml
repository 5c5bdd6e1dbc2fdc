defaults:
  - hydra_setup
  - annealing
  - _self_

run: ???  # a run's folder; results go under its evaluations/
