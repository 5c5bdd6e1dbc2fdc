defaults:
  - training
  - model: mixture
  - data: fashion
  - recipe: tuned
  - logger: csv
  - launcher: null
  - experiment: null
  - _self_
