defaults:
  - hydra_setup
  - _self_

runs: runs    # searched to any depth
output: null  # where report.html, report.md, tables/ and figures/ go [the same folder]
