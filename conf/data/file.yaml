defaults:
  - /shared/file@_here_
  - _self_

path: ???  # a table, or a folder with NAME.train.*, NAME.valid.* and NAME.test.*
valid_path: null
test_path: null
held_out: 0.15  # the share of rows for validation, and for test, where no file gives them; or 0
split_seed: 0

space: auto  # or binary, categorical, real, mixed: the kind of the columns not named below
image_shape: null
label: null  # the column of classes, which density models leave out
weights: null   # the column of counts or survey weights
counts: null    # whether weights are counts of repeated rows [if all are whole numbers]
reweight: null  # weigh rows down by their neighbours at 80% identity [for an alignment]
ignore: []
binary: []
categorical: []
real: []
one_hot: []  # the same as categorical
thresholds: {}  # data.thresholds.age=40 makes age > 40 a variable
values: {}      # data.values.grade=[A,B,C] gives a column's values, in order
merge_spellings: null  # whether Male and male are one value [asked]
