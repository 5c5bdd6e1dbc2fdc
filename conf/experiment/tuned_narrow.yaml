# @package _global_
# An RBM with the Boltzmann machine's 640 hidden units.
defaults:
  - override /recipe: tuned
  - override /model: rbm
  - _self_

model:
  n_hidden: 640

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      seed: 0,1,2
