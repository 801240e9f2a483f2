"""Check credible bands and the convergence warning.

python benchmarks/posterior.py PATH_TO_SHARED [reference] [prior] [workload] [warning]
"""

import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from faithful import CENTER, MODELS, UNIT
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from bnpreg import ConditionalDensityRegressor, LDDPRegressor
from bnpreg.posterior import band


def reference(shared: Path) -> None:
    """HPD bands for Old Faithful against DPpackage's, under the same priors."""
    waits = (pd.read_csv(shared / "data" / "faithful.csv") - CENTER) / UNIT
    for name, model in MODELS.items():
        model.fit(waits[["waiting_lag"]], waits["waiting"])
        errors = []
        for lag, curve in pd.read_csv(shared / "reference" / f"{name}.csv").groupby("waiting_lag"):
            row = model.predict_distribution(pd.DataFrame({"waiting_lag": [(lag - CENTER) / UNIT]}))
            ends = band(row.draws.density((curve["waiting"] - CENTER) / UNIT)[:, 0] / UNIT)
            errors.append(np.abs(ends - curve[["lower", "upper"]].to_numpy().T).max())
        print(f"{name}: bands differ by at most {max(errors):.4f} per minute")


def covers(model, rows, points, truth) -> np.ndarray:
    lower, upper = band(model.predict_distribution(rows).draws.density(points))
    return (lower <= truth) & (truth <= upper)


def report(name: str, shares: list[float]) -> None:
    error = np.std(shares, ddof=1) / np.sqrt(len(shares))
    print(f"{name}: 95% bands cover {np.mean(shares):.3f} ± {error:.3f} ({len(shares)} data sets)")


def prior(shared: Path) -> None:
    """Data from an LDDP prior, drawn here by stick-breaking, and fitted under that prior."""
    model = LDDPRegressor(
        concentration=1,
        coef_mean=0,
        coef_mean_variance=None,
        coef_scale=1,
        coef_df=None,
        variance_shape=3,
        variance_rate=0.5,
        standardize=False,
    )
    rng, shares = np.random.default_rng(0), []
    rows, grid = np.array([[-1.0], [0.0], [1.0]]), np.linspace(-2, 2, 9)
    for seed in range(400):
        fractions = np.append(rng.beta(1, 1, 39), 1)
        weights = fractions * np.cumprod(np.append(1, 1 - fractions[:-1]))
        (levels, slopes), sds = rng.normal(size=(2, 40)), rng.gamma(3, 2, 40) ** -0.5
        x, k = rng.normal(size=100), rng.choice(40, 100, p=weights)
        y = rng.normal(levels[k] + slopes[k] * x, sds[k])
        truth = norm.pdf(grid[:, None], (levels + slopes * rows)[:, None], sds) @ weights
        model.set_params(random_state=seed).fit(x[:, None], y)
        shares.append(covers(model, rows, grid, truth).mean())
    report("LDDPRegressor on its prior", shares)


def workload(shared: Path) -> None:
    """The default model, at random rows and wherever the true density is 5% of its peak."""
    source, grid = import_module("workload"), np.linspace(-1.2, 2, 161)
    for (n, p), n_sets in zip(source.SIZES, (20, 8, 3), strict=True):
        shares = []
        for seed in range(n_sets):
            model = ConditionalDensityRegressor(random_state=seed).fit(
                *source.make(n, p, seed=seed)
            )
            rows = source.make(50, p, seed=1000 + seed)[0]
            truth = source.true_density(rows, grid)
            inside = truth > 0.05 * truth.max(axis=1, keepdims=True)
            shares.append(covers(model, rows, grid, truth)[inside].mean())
        report(f"ConditionalDensityRegressor, {n} × {p}", shares)


def warning(shared: Path) -> None:
    """Default fits of the first fold of each data set."""
    protocol = import_module("protocol")
    for estimator in (ConditionalDensityRegressor, LDDPRegressor):
        errors, warned = {}, []
        for name in protocol.datasets():
            X, y = protocol.load(name)
            train = protocol.folds(len(y))[0][0]
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                model = estimator(random_state=0).fit(X.iloc[train], y[train])
            errors[name] = round(model.monte_carlo_error_, 3)
            if any(item.category is ConvergenceWarning for item in caught):
                warned.append(name)
        print(f"{estimator.__name__} warns on {len(warned)} of {len(errors)} sets: {warned}")
        print(pd.Series(errors).sort_values(ascending=False).to_dict())


if __name__ == "__main__":
    shared = Path(sys.argv[1])
    sys.path += [str(shared / "data"), str(shared / "reference")]
    for check in (reference, prior, workload, warning):
        if check.__name__ in (sys.argv[2:] or [check.__name__]):
            check(shared)
