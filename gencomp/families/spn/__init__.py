"""The paper's sum-product network."""
