path: ???  # a table, or a folder with NAME.train.*, NAME.valid.* and NAME.test.*
valid_path: null
test_path: null
header: null  # whether the files have one [found out]
image_shape: null
label: null   # the column of classes, which density models leave out
ignore: []
one_hot: []
categorical: []
space: binary   # for circuits also real, categorical, or mixed: numbers real, words categorical
thresholds: {}  # +data.thresholds.age=40 makes age > 40 a variable
held_out: 0.15  # the share of rows for validation, and for test, where no file gives them
split_seed: 0
