"""Autoregressive models: each variable given the earlier ones."""
