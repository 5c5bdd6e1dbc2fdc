"""The restricted Boltzmann machine, and what all machines share."""
