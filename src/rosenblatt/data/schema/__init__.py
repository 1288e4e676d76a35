"""Inference of each column's role and format, and their application to new tables."""
