"""The ways to fit a model. A family has one."""
