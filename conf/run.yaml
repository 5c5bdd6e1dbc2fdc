defaults:
  - training
  - model: mixture
  - data: fashion
  - recipe: tuned
  - logger: csv
  - _self_
