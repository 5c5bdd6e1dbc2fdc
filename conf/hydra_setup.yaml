# Runs name and lock their own folders, so Hydra is kept from writing into them.
defaults:
  - override hydra/job_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.select:runs,runs}
    subdir: .
  help:
    header: "gencomp: generative models of binary data, compared at one parameter count"
    footer: "${model_help:${oc.select:model.family,null}}\nSet any key as key=value; auto or null leaves it to the recipe, and off switches it off. Sweep with -m key=a,b."
