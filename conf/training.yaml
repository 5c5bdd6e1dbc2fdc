# What `run` and `compare` share.
defaults:
  - hydra_setup
  - annealing
  - _self_

seed: 0
budget: null  # a ceiling on the parameter count
runs: runs    # the folder that run folders go in

trainer:  # add any other flag of Lightning's Trainer as +trainer.FLAG=VALUE
  accelerator: auto  # a CUDA GPU if there is one; or cpu, gpu
  devices: 1
  max_epochs: null  # the same as model.epochs
  enable_progress_bar: true

evaluation:
  masks: null  # any of left, bottom, top, right, random or a file [left and bottom, or random]
  hidden_share: 0.5  # of a random mask
  rows: 10000  # test rows for completion and reconstruction
  effort: 1  # how long a Boltzmann machine samples for each answer
  pictures: true
