"""Fit a table with missing cells, then print quantiles and a density.

Give a file name to save a picture too; that needs matplotlib.
"""

import sys

import numpy as np

import bnpreg

# Simulated commutes: most take their usual time, but near 8 o'clock or in rain many hit a jam.
rng = np.random.default_rng(0)
n = 1500
hour, km, rain = rng.uniform(5.5, 11, n), rng.uniform(15, 22, n), rng.random(n) < 0.3
rush = np.exp(-((hour - 8) ** 2) / 1.2)
jam = rng.random(n) < 0.55 * rush + 0.15 * rain
minutes = rng.normal(km + 5 * rush, 1.5) + jam * rng.gamma(25, 0.8, n)
X = np.column_stack([hour, km, rain])
X[rng.random(X.shape) < 0.1] = np.nan

model = bnpreg.ConditionalDensityRegressor(random_state=0).fit(X, minutes)

trips = np.array([[6.0, 18, 0], [8.0, 18, 0], [8.0, np.nan, np.nan], [np.nan, np.nan, np.nan]])
print("  hour    km  rain    minutes:  5%   50%   95%")
for trip, quantiles in zip(trips, model.predict_quantiles(trips, [0.05, 0.5, 0.95]), strict=True):
    print(
        "{:6.1f}{:6.1f}{:6.0f}".format(*trip), " " * 9, "{:5.1f} {:5.1f} {:5.1f}".format(*quantiles)
    )

print("\nDensity of the trip at 8 o'clock")
grid = np.arange(16, 56, 2)
for value, density in zip(grid, model.predict_density(trips[1:2], grid)[0], strict=True):
    print(f"{value:4} min  {density:.3f}  {'#' * round(400 * density)}")

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    bnpreg.plot.conditional(model, X, minutes, column=0, ax=left)
    left.set(xlabel="hour of departure", ylabel="minutes")
    labels = ["6:00", "8:00"]
    bnpreg.plot.density(model, trips[:2], grid=np.linspace(10, 60, 300), labels=labels, ax=right)
    right.set(xlabel="minutes")
    figure.savefig(sys.argv[1], dpi=90)
