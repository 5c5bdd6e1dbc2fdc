"""The user's own torch module."""
