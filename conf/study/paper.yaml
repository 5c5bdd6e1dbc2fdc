# The study that a report sets beside our runs. Its figures are in paper.csv, where `settings` are a
# run's options and annealing budget, and a/b differ between the data sets, in their order here.
recipe: paper

# The bundled images in their default splits. No other data is the paper's, whatever its name.
datasets:
  c175af6901a95d3c: {name: fashion, title: Fashion-MNIST}
  9f8ccc032d6b0cb5: {name: mnist, title: MNIST}

# A figure also stands beside a model that another recipe trained, if it has the published size
# (a mixture's is in its settings) and differs in these options alone.
parameters: {independent: 784, spn: 706800, rbm: 707284, bm: 707664}
training_options: [epochs, alpha]
by_length: rbm  # the family that it trains for several lengths

tables:
  "1": {title: Parameter counts, decimals: 0}
  "2": {title: The mixture's smoothing, its_recipe_only: true}
  "3": {title: Test log-likelihood}
  "4": {title: "The region graph, as differences in nats"}
  "5":
    title: Pixel errors, in per cent
    note: Ours are on `evaluation.rows` images, by default all; the paper's RBM completes 1,000.
  "6": {title: "Marginals against max-product, in per cent"}
  "7":
    title: "Annealing budgets: temperatures × chains × sweeps"
    note: >-
      Values of log Z belong to one set of weights, so only their changes are comparable. Where no
      run has a row's budget, ours has a tenth of its temperatures.
    decimals: 3
    annealing: true
  "8":
    title: The Boltzmann machine
    note: A norm counts each link twice. The paper's times are on a T4, and 600 is a lower limit.

figures:  # that our charts repeat
  data: Figure 7
  reconstruction: Figures 9, 10, A1 and A2
  completion: Figures 11, 12, A3 and A4
  likelihood: Figure 13
  capacity: Figure 14
  regions: Figure 15
  graphs: Figure 16
  errors: Figure 17
  budgets: Figures 18 and A5a
  convergence: Figure A5b and c
  lengths: Figure 19
