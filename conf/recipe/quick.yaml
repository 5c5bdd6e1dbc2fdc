# @package _global_
# Seconds of training, for a first look.
recipe: quick
ais: {max_sweeps: 20000, target_error: 0.2}
evaluation: {rows: 500}
