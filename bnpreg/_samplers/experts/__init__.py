"""Experts: the blocks that supply the distribution of y within a component."""
