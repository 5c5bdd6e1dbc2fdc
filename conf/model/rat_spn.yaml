defaults:
  - shared/circuit
  - _self_

family: rat_spn
depth: null       # D
n_replicas: null  # R
n_inputs: null    # I
n_sums: null      # S
n_roots: null     # C
