"""Readers that convert files and data frames to chunks of rows."""
