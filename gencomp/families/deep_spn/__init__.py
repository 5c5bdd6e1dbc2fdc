"""Deep trees of CP layers."""
