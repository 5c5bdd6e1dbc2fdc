defaults:
  - training
  - model: mixture
  - data: fashion
  - recipe: tuned
  - logger: csv
  - launcher: null
  - experiment: null
  - _self_

hydra:
  callbacks:
    classes: {_target_: gencomp.jobs.sweep.LatentClassSummary}
