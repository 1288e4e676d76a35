"""The generalized additive model with interactions, and its learner. It does not import Numba."""
