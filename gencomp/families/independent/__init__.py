"""Independent variables: the baseline."""
