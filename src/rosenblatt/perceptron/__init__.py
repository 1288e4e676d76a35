"""Training of linear and kernel perceptrons on arrays. It does not import scikit-learn."""
