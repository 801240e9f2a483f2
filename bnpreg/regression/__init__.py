"""Density regressors, one estimator to a file."""
