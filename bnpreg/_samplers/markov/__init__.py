"""Kernels for Markovian stick-breaking: resolvents, the exact programme and two samplers."""
