"""Simulated tables, and the forms in which people really have them."""

import numpy as np
import pandas as pd
import polars as pl

from bnpreg import censored

NOISE = 0.5
EFFECTS = {"north": -0.5, "south": 0.0, "west": 0.5}


def simulate(n, seed=0, missing=0.0):
    """Columns a, b (numbers) and g (three levels), and y = signal + Normal(0, NOISE²)."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.normal(size=n),
            "g": rng.permutation(np.resize(list(EFFECTS), n)),
        }
    )
    y = signal(X) + NOISE * rng.normal(size=n)
    return X.mask(rng.random(X.shape) < missing), y


def signal(X):
    return (X["a"] + X["g"].map(EFFECTS)).to_numpy(float)


def clean_table():
    """Values that every dtype below holds exactly, with missing cells in each column."""
    X, y = simulate(40, missing=0.1)
    X["a"] = (X["a"] * 8).round()
    X["b"] = (X["b"] > 0).astype(float).mask(X["b"].isna())
    return X, y


def _objects(X, missing):
    return X.astype(object).where(X.notna(), missing)


SAME_TABLE = {
    "None": lambda X: _objects(X, None),
    "pd.NA": lambda X: _objects(X, pd.NA),
    "nullable": lambda X: X.astype({"a": "Int64", "b": "boolean", "g": "string"}),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "float32": lambda X: X.astype({"a": "float32", "b": "Float32"}),
    "levels in another order": lambda X: X.astype(
        {"g": pd.CategoricalDtype(["west", "unused", "north", "south"])}
    ),
    "shuffled index": lambda X: X.set_axis(np.arange(len(X))[::-1]),
    "polars": lambda X: pl.from_pandas(X).cast({"a": pl.Int16, "b": pl.Boolean}),
    "polars enum": lambda X: pl.from_pandas(X).cast({"g": pl.Enum(["west", "south", "north"])}),
    "object array": lambda X: X.to_numpy(),
    "lists": lambda X: _objects(X, None).to_numpy().tolist(),
}


def _with_first(values, first):
    return np.concatenate([[first], np.asarray(values)[1:]])


def _with_columns(X, extra):
    """More columns, leaving the first two and the last where they are."""
    extra = pd.DataFrame(extra).add_prefix("extra ")
    return pd.concat([X[["a", "b"]], extra, X[["g"]]], axis=1)


AWKWARD_TABLES = {
    "constant column": lambda X, y, rng: (X.assign(b=3.0), y),
    "all-missing column": lambda X, y, rng: (X.assign(b=np.nan), y),
    "duplicate column": lambda X, y, rng: (X.assign(b=X["a"]), y),
    "duplicate rows": lambda X, y, rng: (pd.concat([X] * 3), np.tile(y, 3)),
    "wild x": lambda X, y, rng: (X.assign(b=_with_first(X["b"], 1e9)), y),
    "wild y": lambda X, y, rng: (X, _with_first(y, 1e9)),
    "three rows": lambda X, y, rng: (X[:3], y[:3]),
    "more columns than rows": lambda X, y, rng: (
        _with_columns(X[:15], rng.normal(size=(15, 20))),
        y[:15],
    ),
}


def thousand_levels(n=2500):
    X, y = simulate(n)
    rng = np.random.default_rng(1)
    return X.assign(b=rng.permutation(np.arange(n) % 1000).astype(str)).astype({"b": "category"}), y


TIED_RESPONSES = {
    "counts": lambda y, rng: rng.poisson(0.5 * np.exp(y / 2)),
    "grades": lambda y, rng: np.clip(np.round(y + 3), 1, 5),
    "heaped": lambda y, rng: np.where(rng.random(len(y)) < 0.6, np.round(y), y),
    "one value in most rows": lambda y, rng: np.where(rng.random(len(y)) < 0.8, 0.5, y),
    "many zeros": lambda y, rng: np.exp(y) * (rng.random(len(y)) < 0.3),
}


def random_problem(rng):
    """A small table and response with a random mix of awkward features."""
    n, p = rng.choice([3, 8, 30, 120]), rng.integers(2, 5)
    X = pd.DataFrame(rng.standard_t(2, (n, p)) * 10.0 ** rng.integers(-6, 6, p))
    X.columns = list("abcd")[:p]
    X["g"] = rng.choice(list("abcd")[: rng.integers(1, 5)], n)
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.2, 0.8]) * (np.arange(n)[:, None] > 1))
    z = rng.normal(size=n)
    shapes = [z, np.exp(2 * z), -np.exp(z), z / rng.normal(size=n), z.round(1), z > 0, 0 * z]
    shapes += [tied(z, rng) for tied in TIED_RESPONSES.values()]
    y = shapes[rng.integers(len(shapes))] * 10.0 ** rng.integers(-6, 6)
    spread = np.ptp(y) or 1.0
    margins = rng.choice([0, 0.1 * spread, np.inf, np.inf], 2)
    bounds = y.min() - margins[0], y.max() + (margins[1] or 1.0 * (np.ptp(y) == 0))
    if rng.random() < 0.4:
        below, above = rng.choice([0, 0, 0, 0.2 * spread, np.inf], (2, n))
        below[0] = above[0] = 0
        above[y == bounds[1]] = 0
        y = censored(y - below, y + above)
    weights = rng.uniform(0.7, 3, n) if rng.random() < 0.3 else None
    return X, y, weights, bounds
