"""Argument validation, text formatting, atomic writes and resource limits."""
