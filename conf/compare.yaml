defaults:
  - training
  - data: fashion
  - recipe: tuned
  - logger: csv
  - _self_

models: [independent, mixture, spn, deep_spn, rbm]
model: {}  # fix a family's option as +model.rbm.epochs=10
