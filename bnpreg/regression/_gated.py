"""The gated mixture's sampler, assembled from its blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Rows, padded_length
from bnpreg._samplers.experts.additive import AdditiveTerms
from bnpreg._samplers.experts.local import LocalExpert
from bnpreg._samplers.experts.noise import NoiseTrend
from bnpreg._samplers.gates.softmax import SoftmaxGate, SoftmaxSampler
from bnpreg._samplers.sampler import Sampler, aligned_zeros
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._gated_features import features, learn_features
from bnpreg.regression._priors import fixed_or_gamma, is_auto
from bnpreg.regression._rare_gaps import learn_gaps

CHUNK = 2**15
Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Columns:
    """The training rows as the blocks read them: features first, in single precision."""

    gate: Singles
    expert: Singles
    positions: Singles
    gate_totals: Floats
    """The sums of each gate feature, and of its square."""


def learn_design(model: Any, data: Training, rng: np.random.Generator) -> Plain:
    """Fix the features and priors from the parameters of `model`."""
    design = learn_features(data, rng)
    fixed, prior = fixed_or_gamma(model, "concentration", TUNE["M"])
    size = TUNE["K"] if is_auto(model.max_components) else model.max_components
    return {
        "features": design,
        "gaps": learn_gaps(data.X, design, TUNE["c"]),
        "prior": dict(TUNE),
        "concentration": fixed or prior,
        "n_steps": TUNE["n_steps"],
        "n_components": size // 4 * 4,
    }


def sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
    """Return a function from chain number to sampler."""
    make_rows = partial(Rows, design["n_components"], data.y, data.lower, data.upper)
    return partial(_sampler, design, _columns(design["features"], data.X), make_rows, data.y)


def _columns(design: Plain, X: Floats) -> Columns:
    arrays: list[Singles] = []
    for start in range(0, len(X), CHUNK):
        parts = vars(features(design, X[start : start + CHUNK])).values()
        arrays = arrays or [
            aligned_zeros((part.shape[1], padded_length(len(X))), np.float32) for part in parts
        ]
        for array, part in zip(arrays, parts, strict=True):
            array[:, start : start + len(part)] = part.T
    gate = arrays[0]
    totals = [gate.sum(axis=1, dtype=float), np.einsum("ji,ji->j", gate, gate, dtype=float)]
    return Columns(gate, arrays[1], arrays[2], np.array(totals))


def _sampler(
    design: Plain, columns: Columns, make_rows: Callable[[], Rows], y: Floats, chain: int
) -> Sampler:
    rows, prior, terms = make_rows(), design["prior"], design["features"]["additive"]
    expert = LocalExpert(
        rows, columns.expert, prior["shared"], prior["deviation"], prior["variance_shape"]
    )
    totals = columns.gate_totals[:, 1:].copy()
    blocks = [
        expert,
        AdditiveTerms(expert, columns.positions, terms["basis"], terms["size"], prior["smooth"]),
        NoiseTrend(rows, expert, columns.gate[1:], totals, prior["noise"]),
        SoftmaxGate(
            rows, expert, columns.gate, design["concentration"], prior["gate"], design["n_steps"]
        ),
    ]
    start = partial(_k_means, columns.gate[1:, : len(y)], y, rows.n_components)
    return SoftmaxSampler(rows, blocks, start)


def _k_means(G: Singles, y: Floats, n_components: int, rng: np.random.Generator) -> Ints:
    """A few rounds of Lloyd's algorithm on (features, y), from centres at random rows."""
    n = len(y)
    sample = rng.permutation(n)[:5000]
    points = np.vstack([G[:, sample], TUNE["y_weight"] * y[sample]]).T
    centres = points[: max(1, min(n_components, n // TUNE["per"]))]

    def nearest(points: Floats) -> Ints:
        return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)

    for _ in range(5):
        members = np.eye(len(centres))[nearest(points)]
        centres = (members.T @ points + 1e-3 * centres) / (members.sum(axis=0)[:, None] + 1e-3)
    parts = (slice(start, start + CHUNK) for start in range(0, n, CHUNK))
    return np.concatenate([nearest(np.vstack([G[:, s], TUNE["y_weight"] * y[s]]).T) for s in parts])


TUNE: Plain = {
    "y_weight": 1.0,
    "per": 10,
    "shared": 0.5,
    "deviation": 0.3,
    "variance_shape": (4.0, 0.6),
    "smooth": 0.3,
    "noise": 0.2,
    "gate": 8.0,
    "n_steps": 6,
    "K": 16,
    "M": (4.0, 0.25),
    "c": 10.0,
}
