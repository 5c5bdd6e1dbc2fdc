"""What every family shares: the model that users hold, its capabilities and its checkpoints."""
