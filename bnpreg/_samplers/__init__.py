"""Compiled samplers. They know arrays only: no scikit-learn and no data frames."""
