# @package _global_
# Table 8's time of an epoch with full sweeps. Nothing else is read from it.
defaults:
  - override /recipe: paper
  - override /model: bm
  - _self_

model: {epochs: 3, batch_size: 64, sites: 640}
ais: {steps: 2000, sweeps: 1}
evaluation: {rows: 100, pictures: false}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
