"""The circuit that is built by hand, and what all circuits share."""
