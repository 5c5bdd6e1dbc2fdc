defaults:
  - hydra_setup
  - shared/file@data
  - _self_

run: ???      # a run's or a comparison's folder, or a saved model
module: null  # FILE.CLASS, if the model is your own
task: ???     # score, impute, sample; memberships for a mixture, predict for a classifier
input: null   # a table; with task=sample, rows to complete
output: ???   # .csv, .tsv, .xlsx, .parquet, .npy or .fasta
header: null  # short for data.header
n: null       # samples [100], or completions of each input row [1]
seed: 0
fill: likeliest  # what impute writes: likeliest, probability or max_product
absent: refuse  # or unknown: columns that the input lacks count as gaps
cells: null  # with task=score, name up to this many surprising cells of each row
effort: 1  # how long a Boltzmann machine samples for each answer
overwrite: false

trainer:
  accelerator: auto
