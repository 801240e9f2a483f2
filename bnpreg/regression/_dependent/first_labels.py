"""Where chains start when weights depend on x: regions in which one line fits."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._dependent.gate_features import gate_features
from bnpreg.regression._linear.atoms import residuals
from bnpreg.regression._linear.features import Features

TREE_ROWS = 3000


def first_labels(
    coordinates: Plain, values: Floats, n_linear: int, y: Floats
) -> Callable[[int, np.random.Generator], Ints]:
    """A picklable function from the most components allowed, and a generator, to labels."""
    errors = residuals(Features(values[:, :n_linear]), y)
    Z = gate_features(coordinates, values)
    return partial(_labels, Z, errors, max(20, 4 * n_linear))


def _labels(Z: Floats, errors: Floats, least: int, most: int, rng: np.random.Generator) -> Ints:
    """The leaves of a tree, one of them split by y; a sampler drops a component easily."""
    count = min(most, len(Z) // least)
    labels = np.zeros(len(Z), np.intp)
    if count > 2:
        rows = rng.integers(len(Z), size=min(len(Z), TREE_ROWS))
        tree = DecisionTreeRegressor(
            max_leaf_nodes=count - 1,
            min_samples_leaf=max(least // 2, len(rows) // (4 * count)),
            random_state=rng.integers(2**31),
        ).fit(Z[rows], errors[rows])
        labels = np.unique(tree.apply(Z), return_inverse=True)[1]
    if count > 1:
        largest = labels == np.bincount(labels).argmax()
        labels[largest & (errors > errors[largest].mean())] = labels.max() + 1
    # Small regions first: a stick cuts off a corner more easily than it spares one.
    return np.bincount(labels).argsort(kind="stable").argsort()[labels]
