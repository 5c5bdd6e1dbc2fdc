# @package _global_
# Every family at its best, at the paper's sizes.
defaults:
  - override /recipe: tuned

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      seed: 0,1,2
      model: mixture,spn,deep_spn,rbm,bm
