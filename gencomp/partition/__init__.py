"""The partition function: enumeration, annealing, bounds and checks."""
