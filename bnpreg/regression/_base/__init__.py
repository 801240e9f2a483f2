"""What every mixture regressor shares: fitting, priors, diagnostics and prediction."""
