"""Sequence tagging with the structured perceptron."""
