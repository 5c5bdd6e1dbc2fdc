"""A RAT-SPN with one root for each class."""
