"""Boltzmann machines as tensors, and the Gibbs sweep."""
