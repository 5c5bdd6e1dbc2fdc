name: fashion
threshold: 0.5     # any other needs the grey levels, from `folder` or `download`
stochastic: false  # draw each pixel once, with probability grey / 255
folder: null       # of the four idx files
download: false
split_seed: 0
