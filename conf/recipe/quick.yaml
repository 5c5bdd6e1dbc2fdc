# @package _global_
# Seconds of training, for a first look.
recipe: quick
ais: {chains: 128, max_sweeps: 10000, target_error: 0.25}
evaluation: {rows: 300}
