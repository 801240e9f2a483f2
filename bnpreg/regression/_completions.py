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

from bnpreg._samplers.blocked import as_columns
from bnpreg._samplers.missing import Gaps
from bnpreg._typing import Arrays, Floats, Ints, Plain
from bnpreg.regression._linear_atoms import Atoms
from bnpreg.regression._linear_features import Features, add_smooth, expand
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

    def chain_table(self) -> Floats:
        """A copy in the blocks' layout, since each chain writes its own completions."""
        return as_columns(self.table)


def complete_training(design: Plain, X: Floats, gate: Callable[[Floats], Floats]) -> Completions:
    """Lay out the rows and their completions; `gate` maps linear terms to the gate's features."""

    def row_features(values: Floats) -> Floats:
        return np.hstack([atom_features(design, values).values, gate(values)])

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
    return Completions(table, incomplete, candidates, remaining_gaps(design, A))


def atom_features(design: Plain, values: Floats) -> Features:
    """The atoms' features, from complete linear terms."""
    return add_smooth(design["smooth"], Features(values[:, : design["n_linear"]]))


class CompletingPredictor:
    """Mixture components of new rows; an incomplete one has its own completion in each draw.

    `weights` maps linear terms of shape (rows, 1 or draws, terms) to the components' weights.
    """

    def __init__(self, design: Plain, draws: Arrays, weights: Callable[[Floats], Floats]) -> None:
        self.design, self.weights, self.atoms = design, weights, Atoms(draws)
        self.coef = draws["coef"].reshape(-1, *draws["coef"].shape[2:])
        n_terms = len(design["encoding"]["source"])
        self.noise = _noise(len(self.coef), n_terms, np.random.default_rng(0))

    def __call__(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        A = expand(self.design["encoding"], X)
        incomplete = np.isnan(A).any(axis=1)
        if not incomplete.any():
            return self._complete(A)
        parts = np.empty((3, len(A), *self.coef.shape[:2]))
        for rows, predict in (~incomplete, self._complete), (incomplete, self._incomplete):
            if rows.any():
                for part, values in zip(parts, predict(A[rows]), strict=True):
                    part[rows] = values
        return parts[0], parts[1], parts[2]

    def _complete(self, A: Floats) -> tuple[Floats, Floats, Floats]:
        return self.weights(A[:, None]), *self.atoms(atom_features(self.design, A))

    def _incomplete(self, A: Floats) -> tuple[Floats, Floats, Floats]:
        model = self.design["encoding"]["working_model"]
        values = fill(model, A)[:, None] + perturbations(model, A, self.noise)
        terms = atom_features(self.design, values.reshape(-1, A.shape[1])).values
        terms = terms.reshape(*values.shape[:2], -1)
        means = (terms.swapaxes(0, 1) @ self.coef.swapaxes(1, 2)).swapaxes(0, 1)
        variances = self.atoms.variance
        if gaps := remaining_gaps(self.design, A):
            variances = variances + gaps.variances(self.atoms.coef).reshape(means.shape)
        return self.weights(values), means, np.sqrt(variances)


def _noise(count: int, d: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube whose columns have mean 0 and variance `BETWEEN`."""
    levels = ndtri((np.arange(count) + 0.5) / count)
    levels *= np.sqrt(BETWEEN) / (levels.std() or 1)
    return rng.permuted(np.tile(levels[:, None], d), axis=0)


def remaining_gaps(design: Plain, A: Floats) -> Gaps | None:
    """The spread of the atoms' missing terms around a completion."""
    model, d = design["encoding"]["working_model"], design["n_linear"]
    missing = np.isnan(A[:, :d])
    if not missing.any():
        return None
    precision = model["precision"]
    if d < len(precision):
        precision = np.linalg.inv(np.linalg.inv(precision)[:d, :d])
    return Gaps.of(missing, np.sqrt(1 - BETWEEN) * model["scale"][:d], precision)
