"""Normal linear atoms for several responses: their priors and their predictions."""

import numpy as np

from bnpreg._typing import Arrays, Floats, Plain
from bnpreg.regression._base.priors import wishart_df
from bnpreg.regression._linear.atoms import LinearAtomPriors
from bnpreg.regression._linear.features import Features

MAX_COEFFICIENTS = 400  # an atom costs the cube of their number in every sweep


def vector_atom_prior(model: LinearAtomPriors, features: Features, y: Floats) -> Plain:
    """The prior that `VectorLinearExpert` takes: that of each response alone, end to end."""
    size = features.values.shape[1] * y.shape[1]
    if size > MAX_COEFFICIENTS:
        raise ValueError(
            f"The terms of X times the columns of y must be at most {MAX_COEFFICIENTS}, but are "
            f"{size}. Select columns, or fit the responses apart."
        )
    alone = [model._atom_prior(features, column) for column in y.T]
    prior = alone[0] | {"df": wishart_df(model, "coef_df", size)}
    for key in "mean", "mean_variance", "scale", "variance_rate", "rate_shape", "rate_rate":
        if prior[key] is not None:
            prior[key] = np.hstack([each[key] for each in alone], dtype=float)
    return prior


class VectorAtoms:
    """The atoms of all draws, as a function from features to means and covariances."""

    def __init__(self, draws: Arrays) -> None:
        *_, n_components, q, d = draws["coef"].shape
        self.coef = np.ascontiguousarray(draws["coef"].reshape(-1, q, d).transpose(1, 2, 0))
        covariance = draws["covariance"].reshape(1, -1, n_components, q, q)
        covariance = np.where(covariance[..., :1, :1] > 0, covariance, np.eye(q))  # padding
        # The matrices' axes are outermost in memory, since NumPy is slow on short inner lines.
        self.covariance = covariance.transpose(3, 4, 0, 1, 2).copy().transpose(2, 3, 4, 0, 1)

    def __call__(self, features: Features) -> tuple[Floats, Floats]:
        shape = (len(features.values), *self.covariance.shape[1:])
        means = np.moveaxis(features.values @ self.coef, 0, -1).reshape(shape[:-1])
        if features.gaps is None:
            return means, self.covariance
        q = len(self.coef)
        spread = np.empty((q, q, len(means), self.coef.shape[2]))
        for i in range(q):
            spread[i, i] = features.gaps.variances(self.coef[i])
            for j in range(i):
                of_sum = features.gaps.variances(self.coef[i] + self.coef[j])
                spread[i, j] = spread[j, i] = (of_sum - spread[i, i] - spread[j, j]) / 2
        covariances = np.moveaxis(spread, (0, 1), (2, 3)).reshape(shape)
        covariances += self.covariance
        return means, covariances
