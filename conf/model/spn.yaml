defaults:
  - shared/circuit
  - _self_

family: spn
region_graph: null  # random, spatial or learned
n_replicas: null
n_components: null
depth: null
