"""Exact linear separability, maximum margins, and network synthesis from truth tables."""
