kind: wandb
project: gencomp
entity: null
group: null  # [one for each sweep or comparison]
mode: null  # offline keeps everything in the run's folder
