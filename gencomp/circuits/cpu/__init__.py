"""The passes in Numba."""
