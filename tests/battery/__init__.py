"""Checks that every sampler and every estimator must pass."""
