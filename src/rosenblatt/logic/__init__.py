"""Threshold units, networks and truth tables. It depends only on NumPy."""
