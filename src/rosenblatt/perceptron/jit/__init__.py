"""Numba kernels. The perceptron update rule is in update.py."""
