"""What rows are: the schema of their variables, and a batch of their values."""
