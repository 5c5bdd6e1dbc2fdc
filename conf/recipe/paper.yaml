# @package _global_
# The paper's protocol, with its main annealing budget.
recipe: paper
ais: {steps: 100000, chains: 200, sweeps: 15, schedule: linear, base: data}
