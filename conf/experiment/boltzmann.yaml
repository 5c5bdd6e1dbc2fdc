# @package _global_
# Table 8. The paper has no likelihood for it, so log Z gets gencomp's own budget.
defaults:
  - override /recipe: paper
  - override /model: bm
  - _self_

ais: {steps: null, chains: null, sweeps: null, schedule: null, base: null}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: fashion,mnist
