"""Array types, folds, calibration and other components that the learners share."""
