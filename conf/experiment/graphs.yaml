# @package _global_
# Tables 3 to 6: the SPN under both region graphs.
defaults:
  - override /recipe: paper
  - override /model: spn

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      model.region_graph: random,spatial
