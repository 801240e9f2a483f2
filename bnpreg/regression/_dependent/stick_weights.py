"""Each gate's weights for new rows, under all draws at once.

`draws` have one leading axis. Features are (rows, 1, d), or (rows, draws, d) where missing
cells are completed anew for each draw. Weights are (rows, draws, components).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, softmax

from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.regression._dependent.completions import inner
from bnpreg.regression._dependent.gate_features import gate_features


def weight_function(kind: str, layout: Plain, draws: Arrays) -> Callable[[Floats], Floats]:
    """A picklable map from linear terms to weights, under draws with axes (chain, draw)."""
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    return partial(_weigh, partial(WEIGHTS[kind], flat), layout)


def _weigh(weights: Callable[[Floats], Floats], layout: Plain, values: Floats) -> Floats:
    features = gate_features(layout, values.reshape(-1, values.shape[2]))
    return weights(features.reshape(*values.shape[:2], -1))


def logit_weights(draws: Arrays, features: Floats) -> Floats:
    return _break(expit(inner(features, draws["stick_coef"])), draws["stick_order"])


def probit_weights(draws: Arrays, features: Floats) -> Floats:
    return _break(ndtr(inner(features, draws["stick_coef"])), draws["stick_order"])


def copula_weights(draws: Arrays, features: Floats) -> Floats:
    log_rest = log_ndtr(-inner(features, draws["stick_coef"])) / draws["concentration"][:, None]
    return _break(-np.expm1(log_rest), draws["stick_order"])


def geometric_weights(draws: Arrays, features: Floats) -> Floats:
    floor = draws["min_fraction"][:, None]
    fraction = floor + (1 - floor) * expit(inner(features, draws["stick_coef"]))
    n_sticks = draws["stick_order"].shape[1] - 1
    return _break(fraction.repeat(n_sticks, axis=2), draws["stick_order"])


def kernel_weights(draws: Arrays, features: Floats) -> Floats:
    kernel = np.exp(-_distances(draws, features))
    return _break(-np.expm1(-draws["stick_hazards"]) * kernel, draws["stick_order"])


def local_weights(draws: Arrays, features: Floats) -> Floats:
    near = _distances(draws, features) < 1
    return _break(-np.expm1(-draws["stick_hazards"]) * near, draws["stick_order"])


def order_weights(draws: Arrays, features: Floats) -> Floats:
    distances = _distances(draws, features)
    order = np.pad(distances.argsort(axis=2), [(0, 0), (0, 0), (0, 1)], constant_values=-1)
    fractions = -np.expm1(draws["stick_log_rests"])[None]
    weights = np.empty(order.shape)
    pieces = _pieces(np.take_along_axis(fractions, order[..., :-1], axis=2))
    np.put_along_axis(weights, order, pieces, axis=2)
    return weights


def weighted_weights(draws: Arrays, features: Floats) -> Floats:
    # The sampler's kernels level off at this distance, where γ K would underflow.
    distances = np.minimum(_distances(draws, features), 200)
    shares = softmax(draws["log_heights"] - distances, axis=2)
    return (shares[..., None] * np.exp(draws["log_weights"])).reshape(*shares.shape[:2], -1)


def _distances(draws: Arrays, features: Floats) -> Floats:
    """Σ_j ψ_j (x_j - knot_j)², expanded into one product."""
    knots = draws["knots"]
    precisions = np.exp(draws["log_precisions"]).reshape(len(knots), -1, knots.shape[2])
    coef = np.concatenate(np.broadcast_arrays(precisions, -2 * precisions * knots), axis=2)
    distances = inner(np.concatenate([features**2, features], axis=2), coef)
    distances += np.sum(precisions * knots**2, axis=2)
    return distances.clip(0, out=distances)


def _break(fractions: Floats, order: Ints) -> Floats:
    """Break the sticks in each draw's order; the last component takes what they leave."""
    draw = np.arange(len(order))[:, None]
    return _pieces(fractions[:, draw, order[:, :-1]])[:, draw, order.argsort(axis=1)]


def _pieces(fractions: Floats) -> Floats:
    pieces = np.ones((*fractions.shape[:2], fractions.shape[2] + 1))
    np.cumprod(1 - fractions, axis=2, out=pieces[..., 1:])
    pieces[..., :-1] *= fractions
    return pieces


WEIGHTS = {
    "logit": logit_weights,
    "probit": probit_weights,
    "copula": copula_weights,
    "geometric": geometric_weights,
    "kernel": kernel_weights,
    "local": local_weights,
    "order": order_weights,
    "weighted": weighted_weights,
}
