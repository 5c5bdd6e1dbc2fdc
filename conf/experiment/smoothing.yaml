# @package _global_
# Table 2: the mixture's α, at K = 800.
defaults:
  - override /recipe: paper
  - override /model: mixture

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      model.alpha: 1,0.1,0.01,0
