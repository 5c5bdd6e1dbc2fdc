# How a Boltzmann machine's log Z is found; null is the default in brackets. See docs/likelihood.md.
ais:
  method: null        # [auto], exact, ais, sis
  steps: null         # temperatures [raised until the checks agree]
  chains: null        # [256]
  sweeps: null        # at each temperature [1]
  repeats: null       # [1]
  schedule: null      # [fitted], linear
  base: null          # [balanced], matched, data, uniform
  target_error: null  # [0.1]
  max_sweeps: null    # of one chain in one run [100000]
  seed: null          # [0]
  reverse: null       # [true]; false skips that check, and leaves the estimate untrusted
