"""The fully visible Boltzmann machine: Ising and Potts models."""
