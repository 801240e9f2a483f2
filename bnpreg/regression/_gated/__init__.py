"""The gated mixture behind the default likelihood of `ConditionalDensityRegressor`."""
