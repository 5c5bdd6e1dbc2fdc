defaults:
  - training
  - data: fashion
  - recipe: tuned
  - logger: csv
  - launcher: null
  - _self_

# Name your own as FILE.CLASS.
models: [independent, tree, mixture, spn, deep_spn, autoregressive, pairwise, rbm, bm]
seeds: null  # as [0,1,2]: options are selected with the first, and trained again with the others
model: {}  # fix a family's option as +model.rbm.epochs=10
