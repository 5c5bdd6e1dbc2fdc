# @package _global_
# Table 3's baseline.
defaults:
  - override /recipe: paper
  - override /model: independent

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
