"""The scikit-learn estimators and transformers."""
