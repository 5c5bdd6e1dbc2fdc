"""How often the quick recipe's machines are trusted on the images, and what they score.

python experiments/quick_machines.py [rbm|bm] [SEEDS]
"""

import sys
import time

import gencomp
from gencomp.api import model_named
from gencomp.models.recipes import recipe_config

family, n_seeds = (*sys.argv[1:], *("rbm", "10")[len(sys.argv) - 1 :])
for seed in range(int(n_seeds)):
    for name in ("fashion", "mnist"):
        data, started = gencomp.BinarizedMNIST(name), time.process_time()
        model = gencomp.fit(model_named(family), data, recipe="quick", seed=seed, quiet=True)
        fitted = time.process_time()
        gencomp.log_partition(model, data, **recipe_config("quick")["ais"])
        found = model.likelihood(data.rows.test)
        seconds = f"{fitted - started:.0f} s to fit and {time.process_time() - fitted:.0f} to score"
        print(f"{name}, seed {seed}: {found}; {seconds}", flush=True)
