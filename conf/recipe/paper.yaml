# @package _global_
# The paper's protocol, with its main annealing budget. The classifier follows Peharz et al. (2020).
recipe: paper
search: false
ais: {steps: 100000, chains: 200, sweeps: 15, schedule: linear, base: data}

presets:
  any:
    mixture: {start: uniform, restarts: 1, alpha: 0.1, keep_empty: true, accelerate: false}
    spn: {optimizer: adam, start: noise, epochs: 300, batch_size: 64, patience: "off"}
    rbm: &machine
      epochs: 150
      batch_size: 64
      patience: "off"
      k: 20
      collapsed_sweeps: 0
      copies: 0
      exact_gradient: false
      n_chains: 100
      burn_in: 2000
      optimizer: sgd
      learning_rate: 0.01
      momentum: 0.5
      decay: false
      weight_decay: 0.0002
      sparsity: 0
      clip_norm: 10
      centred: false
      weight_scale: 0.01
      hidden_bias: 0
      balancing_rounds: 0
    bm: {<<: *machine, epochs: 50, batch_size: 256, sites: 64, link_rate: 1}
    rat_classifier:
      {learning_rate: 0.001, batch_size: 100, epochs: 200, decay: false, sum_noise: 0.1, deviation: 1, shift: 0}
  mnist:
    mixture: {alpha: 0.01}
    rat_classifier:
      {depth: 3, n_replicas: 30, n_inputs: 25, n_sums: 20, keep_inputs: 0.75, keep_sums: 1, patience: "off"}
  fashion:
    rat_classifier:
      {depth: 4, n_replicas: 10, n_inputs: 15, n_sums: 10, keep_inputs: 0.75, keep_sums: 0.5, patience: "off"}
