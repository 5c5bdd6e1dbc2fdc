"""Train `deep_spn` with the pixels shuffled and no image shape, so that it must learn its graph.

python experiments/shuffled_pixels.py fashion
"""

import argparse
import time

import torch

import gencomp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", choices=["fashion", "mnist"])
order = torch.randperm(784, generator=torch.Generator().manual_seed(0))
rows = gencomp.BinarizedMNIST(parser.parse_args().data).rows
train, validation, test = (part[:, order] for part in rows[:3])

started = time.perf_counter()
model = gencomp.fit(gencomp.DeepSPN(), train, validation=validation, budget=707_664)
print(f"{model.n_parameters:,} parameters in {time.perf_counter() - started:.0f} s")
print(f"Validation: {model.likelihood(validation)}\nTest: {model.likelihood(test)}")
