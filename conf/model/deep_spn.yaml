defaults:
  - shared/circuit
  - _self_

family: deep_spn
region_graph: null    # random, spatial, bisection, chow_liu, or learned: the better of those two
max_parameters: null  # follows `budget`
width: null           # hidden states of a region of one bit; set, it replaces max_parameters
leaf_size: null       # the most variables in a region that is not split
quad: null            # a spatial region is cut both by rows and by columns
n_replicas: null
ensemble: null        # replicas each learn from all rows, rather than share them out
