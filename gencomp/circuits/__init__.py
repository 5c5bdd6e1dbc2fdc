"""Sum-product networks as tensors: region graphs and exact passes."""
