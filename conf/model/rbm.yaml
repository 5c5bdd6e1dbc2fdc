defaults:
  - shared/contrastive
  - _self_

family: rbm
