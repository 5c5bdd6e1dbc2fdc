# @package _global_
# Seconds of training, for a first look. `updates` and `largest_batch` set the epochs and the batch
# size, and `work` (rows × values × components × iterations) a mixture's iterations.
recipe: quick
search: false
ais: {chains: 128, max_sweeps: 10000, target_error: 0.25}
evaluation: {rows: 300}

presets:
  any:
    mixture: {work: 1.0e+9, tolerance: 0, restarts: 1}
    circuit: &circuit {updates: 300, largest_batch: 512}
    spn: *circuit
    rat_spn: *circuit
    deep_spn: *circuit
    rat_classifier: {updates: 500}
    rbm: &machine {updates: 800, largest_batch: 256}
    bm: *machine
    pairwise: {updates: 300, largest_batch: 256}
    module: {updates: 600}
    autoregressive: {updates: 400}
  images:
    spn: &shallow {updates: 100, largest_batch: 1024}
    rat_spn: *shallow
    bm: &brief {updates: 1200, n_chains: 256, k: 4, learning_rate: 0.012, balancing_rounds: 3}
    rbm: {<<: *brief, updates: 2500, learning_rate: 0.01}
    pairwise: {k: 4}
    autoregressive:  # one whole epoch
      {updates: 422, n_hidden: 64, n_channels: 16, n_layers: 1, radius: 2, learning_rate: 0.04, dropout: 0}
