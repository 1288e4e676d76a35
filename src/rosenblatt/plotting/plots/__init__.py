"""Matplotlib plots of units, runs, verdicts and estimators."""
