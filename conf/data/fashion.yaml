name: fashion
space: binary      # or grey, for circuits with Gaussian leaves
threshold: 0.5     # any other, like grey, needs the originals from `folder` or `download`
stochastic: false  # draw each pixel once, with probability grey / 255
folder: null       # of the four idx files
download: false
split_seed: 0
