"""The sweep in Numba."""
