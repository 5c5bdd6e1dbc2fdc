# @package _global_
# One Slurm job with one GPU for each run. A job that runs out of time is requeued, and resumes.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    name: gencomp
    partition: null
    gres: gpu:1  # null on a partition without GPUs
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 240
    max_num_timeout: 20
