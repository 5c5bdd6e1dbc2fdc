# @package _global_
# Tables 3, 5 and 7: the RBM after 150 and 300 epochs.
defaults:
  - override /recipe: paper
  - override /model: rbm
  - _self_

ais:
  repeats: 3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      model.epochs: 150,300
