defaults:
  - training
  - data: fashion
  - recipe: tuned
  - logger: csv
  - launcher: null
  - _self_

models: [independent, mixture, spn, deep_spn, rbm, bm]  # your own as FILE.CLASS
seeds: null  # as [0,1,2]: options are selected with the first, and trained again with the others
model: {}  # fix a family's option as +model.rbm.epochs=10
