"""Random and tensorised sum-product networks."""
