defaults:
  - fashion
  - _self_

name: mnist
