"""Parsers of numbers, dates, durations, lists and categories."""
