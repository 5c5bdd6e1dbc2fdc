"""Mixtures of products: latent classes."""
