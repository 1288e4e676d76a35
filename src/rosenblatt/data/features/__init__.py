"""Encoding of parsed columns as model features."""
