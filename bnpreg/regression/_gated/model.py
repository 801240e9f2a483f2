"""The gated mixture's priors and sampler, assembled from its blocks."""

from collections.abc import Callable
from dataclasses import dataclass, fields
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
from bnpreg.regression._base.priors import POSITIVE, fixed_or_gamma, is_auto
from bnpreg.regression._gated.features import features, learn_features
from bnpreg.regression._gated.rare_gaps import learn_gaps

CONCENTRATION_PRIOR, VARIANCE_SHAPE_PRIOR = (4.0, 0.25), (5.0, 0.6)  # gamma shapes and rates
LEAPFROG_STEPS = 6
CHUNK = 2**15  # rows whose features exist in double precision at one time
START_ROWS, START_ROWS_PER_COMPONENT = 5000, 10
Singles = NDArray[np.float32]


@dataclass(kw_only=True, repr=False, eq=False)
class GatedPriors:
    """Scales of the half-normal priors on the global scale of each horseshoe."""

    gate_scale: float = 8.0
    slope_scale: float = 0.5
    deviation_scale: float = 0.3
    smooth_scale: float = 0.3
    noise_scale: float = 0.2


GATED_CONSTRAINTS = {prior.name: [POSITIVE] for prior in fields(GatedPriors)}


@dataclass(frozen=True)
class Columns:
    """The training rows as the blocks read them: features first, in single precision."""

    gate: Singles
    expert: Singles
    positions: Singles
    totals: Floats
    """The sums of each gate feature after the constant, and of its square."""


def learn_design(model: Any, data: Training, rng: np.random.Generator) -> Plain:
    """Fix the features, and read the `GatedPriors` and the concentration of `model`."""
    design = learn_features(data, rng)
    fixed, prior = fixed_or_gamma(model, "concentration", CONCENTRATION_PRIOR)
    auto = int(np.clip(2.2 * np.cbrt(len(data.y)) + 2, 12, 64))
    size = auto if is_auto(model.max_components) else model.max_components
    return {
        "likelihood": "conditional",
        "features": design,
        "gaps": learn_gaps(data.X, design, rng),
        "scales": {name: getattr(model, name) for name in GATED_CONSTRAINTS},
        "concentration": fixed or prior,
        "n_components": size // 4 * 4,  # the vector loops take four at a time
    }


def run_lengths(data: Training) -> dict[str, int]:
    """On a long table the draws of one chain differ little, so fewer sweeps lose nothing."""
    warmup, draws, thin = (120, 50, 1) if len(data.y) > 30_000 else (150, 40, 2)
    # Latent times beyond censoring drift out slowly, and short chains understate survival.
    slowdown = 3 if data.censored_share > 0.15 else 1
    return {"n_warmup": warmup * slowdown, "n_draws": draws, "thin": thin * slowdown}


def sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
    """Return a function from chain number to sampler."""
    make_rows = partial(Rows, design["n_components"], data.y, data.lower, data.upper)
    return partial(_sampler, design, _columns(design["features"], data.X), make_rows, data.y)


def _columns(design: Plain, X: Floats) -> Columns:
    arrays: list[Singles] = []
    for start in range(0, len(X), CHUNK):
        parts = features(design, X[start : start + CHUNK])
        arrays = arrays or [
            aligned_zeros((part.shape[1], padded_length(len(X))), np.float32) for part in parts
        ]
        for array, part in zip(arrays, parts, strict=True):
            array[:, start : start + len(part)] = part.T
    G = arrays[0][1:]
    totals = np.array([G.sum(axis=1, dtype=float), np.einsum("ji,ji->j", G, G, dtype=float)])
    return Columns(arrays[0], arrays[1], arrays[2], totals)


def _sampler(
    design: Plain, columns: Columns, make_rows: Callable[[], Rows], y: Floats, chain: int
) -> Sampler:
    rows, scales, terms = make_rows(), design["scales"], design["features"]["additive"]
    expert = LocalExpert(
        rows,
        columns.expert,
        scales["slope_scale"],
        scales["deviation_scale"],
        VARIANCE_SHAPE_PRIOR,
    )
    additive = AdditiveTerms(
        expert, columns.positions, terms["basis"], terms["size"], scales["smooth_scale"]
    )
    noise = NoiseTrend(rows, expert, columns.gate[1:], columns.totals, scales["noise_scale"])
    gate = SoftmaxGate(
        rows, expert, columns.gate, design["concentration"], scales["gate_scale"], LEAPFROG_STEPS
    )
    start = partial(_k_means, columns.gate[1:, : len(y)], y, rows.n_components)
    return SoftmaxSampler(rows, [expert, additive, noise, gate], start)


def _k_means(G: Singles, y: Floats, n_components: int, rng: np.random.Generator) -> Ints:
    """A few rounds of Lloyd's algorithm on (features, y), from centres at random rows."""

    def points(rows: Ints | slice) -> Floats:
        return np.vstack([G[:, rows], y[rows]]).T

    def nearest(points: Floats) -> Ints:
        return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)

    sample = points(rng.permutation(len(y))[:START_ROWS])
    centres = sample[: np.clip(len(y) // START_ROWS_PER_COMPONENT, 1, n_components)]
    for _ in range(5):
        members = np.eye(len(centres))[nearest(sample)]
        centres = (members.T @ sample + 1e-3 * centres) / (members.sum(axis=0)[:, None] + 1e-3)
    return np.concatenate([nearest(points(slice(i, i + CHUNK))) for i in range(0, len(y), CHUNK)])
