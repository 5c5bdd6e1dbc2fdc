defaults:
  - training
  - data: fashion
  - recipe: tuned
  - logger: csv
  - launcher: null
  - _self_

# Name your own as FILE.CLASS.
models: [independent, tree, mixture, spn, deep_spn, autoregressive, pairwise, rbm, bm]
budgets: null  # as [7000,70000]: each model is trained in full at each of these sizes
folds: null  # of cross-validation, or 1 for a single split [5 for a small table]
workers: null  # processes that share the candidates [one a core, if the job is worth it]
seeds: null  # as [0,1,2]: options are selected with the first, and trained again with the others
model: {}  # fix a family's option as +model.rbm.epochs=10

evaluation:
  rows: 300  # completing more would take longer than training

hydra:
  callbacks:
    launching: {_target_: gencomp.jobs.launching.KeepHere}
