"""Linear separability of two classes, and their maximum margin."""
