"""Scoring of rows, and drift detection."""
