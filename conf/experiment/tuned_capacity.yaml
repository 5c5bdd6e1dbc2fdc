# @package _global_
# A mixture an eighth the size of the one in `tuned`.
defaults:
  - override /recipe: tuned
  - override /model: mixture
  - _self_

model:
  n_components: 100

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      seed: 0,1,2
