"""The Boltzmann machine with links inside its layers."""
