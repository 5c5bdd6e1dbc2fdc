"""The sweep in Triton."""
