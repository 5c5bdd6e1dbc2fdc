defaults:
  - shared/contrastive
  - _self_

family: bm
visible_links: null      # link the visible units to one another too [false]
sites: null              # hidden units, chosen at random, that a training sweep draws [all]
mean_field_passes: null  # of the positive phase
link_rate: null          # the links' share of the learning rate
