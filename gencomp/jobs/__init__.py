"""What the commands do, given a resolved config."""
