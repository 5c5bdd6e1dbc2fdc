# @package _global_
# Table 3's mixtures.
defaults:
  - override /recipe: paper
  - override /model: mixture

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
      model.n_components: 10,50,100,200,500,800
