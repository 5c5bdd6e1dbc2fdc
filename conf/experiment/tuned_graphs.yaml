# @package _global_
# The random region graph, trained as the spatial one is in `tuned`.
defaults:
  - override /recipe: tuned
  - override /model: spn
  - _self_

model:
  region_graph: random

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      seed: 0,1,2
