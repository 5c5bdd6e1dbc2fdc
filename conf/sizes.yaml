# Sizes where no budget is given. Each family fills the budget, unless it has a preset here.
largest_budget: 707664  # the parameters of the paper's largest model; small data gets fewer

presets:
  images:
    mixture: {n_components: 800}
    rat_classifier: {depth: 4, n_replicas: 20, n_inputs: 15, n_sums: 9}
