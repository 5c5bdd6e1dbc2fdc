# @package _global_
# Jobs side by side on this machine. joblib gives each worker its share of the cores.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: -1  # one a core
    batch_size: 1
