# @package _global_
# The best training we know that ends in minutes.
recipe: tuned
