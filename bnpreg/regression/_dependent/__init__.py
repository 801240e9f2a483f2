"""What the stick-breaking, weighted and enriched regressors share: weights that follow x."""
