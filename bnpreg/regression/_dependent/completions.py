"""Missing cells for models that are not linear in x.

The working model makes a row's missing cells normal. Here that normal is a mixture of narrower
ones. Weights and smooth terms see the centre of one of them, a *completion*, which is sampled
with everything else; linear terms integrate out the spread that remains around it.

A `design` has the "encoding" of the columns, of whose terms the first "n_linear" are the atoms',
and the atoms' "smooth" basis or None.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._linear.atoms import Atoms
from bnpreg.regression._linear.features import Features, add_smooth, expand
from bnpreg.regression._working_model import fill, perturbations

BETWEEN = 0.9  # the share of a missing cell's variance that lies between completions
MIN_COMPLETIONS, MAX_COMPLETIONS = 4, 48
MAX_CELLS = 2**24  # of all completions together, if that leaves the minimum
CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Completions:
    """Training rows as `CompletingSampler` takes them: the atoms' features, then the gate's."""

    table: Floats
    incomplete: Ints
    candidates: NDArray[np.float32]
    gaps: Gaps | None


def complete_training(
    design: Plain, X: Floats, gate: Callable[[Floats], Floats] | Floats
) -> Completions:
    """Lay out the rows and their completions.

    `gate` maps linear terms to the gate's features, or is those features if they are fixed.
    """

    def row_features(values: Floats) -> Floats:
        terms = atom_features(design, values).values
        return np.hstack([terms, gate(values)]) if callable(gate) else terms

    model, A = design["encoding"]["working_model"], expand(design["encoding"], X)
    filled = fill(model, A)
    table = row_features(filled)
    incomplete = np.flatnonzero(np.isnan(A).any(axis=1))
    d = table.shape[1]
    count = int(np.clip(MAX_CELLS / (len(incomplete) * d + 1), MIN_COMPLETIONS, MAX_COMPLETIONS))
    candidates = np.empty((len(incomplete), count, d), np.float32)
    # Each chunk has its own noise, so that the completions' errors average out over rows.
    step = max(1, min(CHUNK_CELLS // (count * d), len(incomplete) // 16))
    rng = np.random.default_rng(0)
    for start in range(0, len(incomplete), step):
        rows = incomplete[start : start + step]
        values = filled[rows, None] + perturbations(model, A[rows], _noise(count, A.shape[1], rng))
        flat = row_features(values.reshape(-1, A.shape[1]))
        candidates[start : start + step] = flat.reshape(len(rows), count, d)
    if not callable(gate):
        table = np.hstack([table, gate])
    return Completions(table, incomplete, candidates, _remaining_gaps(design, A))


def atom_features(design: Plain, values: Floats) -> Features:
    """The atoms' features, from complete linear terms."""
    return add_smooth(design["smooth"], Features(values[:, : design["n_linear"]]))


class CompletedAtoms:
    """The atoms of all draws at new rows; an incomplete row has its own completion in each draw.

    Methods take linear terms `A`, with NaN where a cell is missing.
    """

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design, self.atoms = design, Atoms(draws)
        self.coef = draws["coef"].reshape(-1, *draws["coef"].shape[2:])
        n_terms = len(design["encoding"]["source"])
        self.noise = _noise(len(self.coef), n_terms, np.random.default_rng(0))

    def __call__(self, A: Floats) -> tuple[Floats, Floats]:
        return self.means(self.complete(A)), self.variances(A)

    def complete(self, A: Floats) -> Floats:
        """Linear terms of shape (rows, draws, terms), with one draw if no cell is missing."""
        if not np.isnan(A).any():
            return A[:, None]
        model = self.design["encoding"]["working_model"]
        return fill(model, A)[:, None] + perturbations(model, A, self.noise)

    def means(self, completed: Floats) -> Floats:
        terms = atom_features(self.design, completed.reshape(-1, completed.shape[2])).values
        return inner(terms.reshape(*completed.shape[:2], -1), self.coef)

    def variances(self, A: Floats) -> Floats:
        if gaps := _remaining_gaps(self.design, A):
            spread = gaps.variances(self.atoms.coef).reshape(len(A), *self.coef.shape[:2])
            return self.atoms.variance + spread
        return self.atoms.variance


class CompletingPredictor:
    """Mixture components of new rows. `weights` takes what `CompletedAtoms.complete` gives."""

    def __init__(self, design: Plain, draws: Arrays, weights: Callable[[Floats], Floats]) -> None:
        self.design, self.weights, self.atoms = design, weights, CompletedAtoms(design, draws)

    def __call__(self, X: Floats) -> Components:
        A = expand(self.design["encoding"], X)
        incomplete = np.isnan(A).any(axis=1)
        if incomplete.all() or not incomplete.any():
            return self._predict(A)
        weights, means, sds = np.empty((3, len(A), *self.atoms.coef.shape[:2]))
        for rows in incomplete, ~incomplete:
            weights[rows], means[rows], sds[rows] = self._predict(A[rows])
        return weights, means, sds

    def _predict(self, A: Floats) -> Components:
        completed = self.atoms.complete(A)
        sds = np.sqrt(self.atoms.variances(A))
        return self.weights(completed), self.atoms.means(completed), sds


def inner(features: Floats, coef: Floats) -> Floats:
    """Products of features (rows, 1 or draws, d) with coefficients (draws, components, d)."""
    if features.shape[1] == 1:
        flat = features[:, 0] @ coef.reshape(-1, coef.shape[2]).T
        return flat.reshape(len(features), *coef.shape[:2])
    return (features.swapaxes(0, 1) @ coef.swapaxes(1, 2)).swapaxes(0, 1)


def _noise(count: int, d: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube whose columns have mean 0 and variance `BETWEEN`."""
    levels = ndtri((np.arange(count) + 0.5) / count)
    levels *= np.sqrt(BETWEEN) / (levels.std() or 1)
    return rng.permuted(np.tile(levels[:, None], d), axis=0)


def _remaining_gaps(design: Plain, A: Floats) -> Gaps | None:
    """The spread of the atoms' missing terms around a completion."""
    model, d = design["encoding"]["working_model"], design["n_linear"]
    missing = np.isnan(A[:, :d])
    if not missing.any():
        return None
    precision = model["precision"]
    if d < len(precision):
        precision = np.linalg.inv(np.linalg.inv(precision)[:d, :d])
    return Gaps.of(missing, np.sqrt(1 - BETWEEN) * model["scale"][:d], precision)
