"""The trained table model: scoring, explanations, metrics, updates, serialization and export."""
