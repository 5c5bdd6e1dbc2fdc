kind: wandb
project: gencomp
entity: null
group: null
mode: null  # offline keeps everything in the run's folder
