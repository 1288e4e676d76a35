"""Matplotlib plots and Graphviz diagrams."""
