# How an RBM's log Z is found; null is the default in brackets. See docs/likelihood.md.
ais:
  method: null        # [auto], exact, ais, sis
  steps: null         # temperatures [raised until the checks agree]
  chains: null        # [128]
  sweeps: null        # at each temperature [1]
  repeats: null       # [1]
  schedule: null      # [fitted], linear
  base: null          # [matched], data, uniform
  target_error: null  # [0.1]
  max_sweeps: null    # of one chain in one run [200000]
  seed: null          # [0]
