path: ???
valid_path: null
test_path: null
header: null  # whether the files have one [found out]
image_shape: null
label: null   # a column that density models leave out
ignore: []
one_hot: []
thresholds: {}  # +data.thresholds.age=40 makes age > 40 a variable
held_out: 0.15  # the share of rows for validation, and for test, where no file gives them
split_seed: 0
