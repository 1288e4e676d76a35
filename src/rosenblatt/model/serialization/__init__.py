"""The model file format, and conversion between it and the model's classes."""
