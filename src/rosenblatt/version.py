"""The version, in its own module so that importing it creates no cycle."""

__version__ = "0.3.0"
