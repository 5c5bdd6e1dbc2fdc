"""What the compiled CPU kernels are written with."""
