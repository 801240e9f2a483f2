"""Atoms that are normal linear regressions, and the features that they see."""
