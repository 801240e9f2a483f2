"""A posterior as plain data: computing it by the cheapest method, and reading from it."""

import numpy as np
from numpy.typing import NDArray

from bnpreg._typing import Floats, Plain
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._exact import ExactPosterior, exact_cost, is_feasible
from bnpreg.histogram._islands import pool, resample
from bnpreg.histogram._particles import particle_cost, sample_particles, sticks_given, table_cost
from bnpreg.histogram._sticks import sample_sticks, sweep_cost

# Work is counted in nominal nanoseconds, never by the clock, so that a seed fixes the result.
BUDGET = 3e9
PILOT = 0.1
TOLERANCE = 0.001
MAX_DRAWN_STICKS = 1e10
MOMENT_DRAWS = 400


def cheapest_method(chain: Chain, counts: NDArray[np.intp], budget: float) -> str:
    if is_feasible(chain, counts) and exact_cost(chain, counts) <= budget / 3:
        return "exact"
    n = int(counts.sum())
    # A particle is worth several sweeps, and weighs the modes better.
    particles = 3 * table_cost(chain, n, np.count_nonzero(counts)) + 500 * particle_cost(n)
    sticks = max(budget, 2500 * sweep_cost(chain, counts))
    return "particles" if particles < min(sticks, 10 * budget + sticks / 20) else "sticks"


def compute(
    chain: Chain, counts: NDArray[np.intp], method: str, effort: float, rng: np.random.Generator
) -> Plain:
    if not counts.any():
        method = "exact"
    elif method == "auto":
        method = cheapest_method(chain, counts, effort * BUDGET)
    if method == "exact":
        exact = ExactPosterior(chain, counts)
        return {
            "method": method,
            "mean": exact.mean(),
            "mean_error": np.zeros(chain.n_bins),
            "log_evidence": (exact.log_evidence, 0.0),
        }
    sample = sample_particles if method == "particles" else sample_sticks
    islands = sample(chain, counts, effort * BUDGET, rng)
    mean, error = pool(islands.means, islands.weights())
    return {
        "method": method,
        "mean": mean,
        "mean_error": error,
        "log_evidence": islands.log_evidence(),
        "weights": islands.weights(),
        "states": islands.states,
    }


def draw(
    chain: Chain, counts: NDArray[np.intp], posterior: Plain, size: int, rng: np.random.Generator
) -> Floats:
    """Histograms from the posterior, of shape (size, n_bins)."""
    if 30 * chain.theta * size > MAX_DRAWN_STICKS:
        raise ValueError(
            f"The generator is too strong for {size:,} draws: their number times its largest exit "
            f"rate, {chain.theta:.3g}, can be at most {MAX_DRAWN_STICKS / 30:.1e}."
        )
    if not counts.any():
        states = [{"labels": np.empty(0, np.intc), "counts": np.empty(0, np.intp)}] * size
    elif posterior["method"] == "exact":
        states = ExactPosterior(chain, counts).lattice.sample(size, rng)
    else:
        kept = [state for island in posterior["states"] for state in island]
        sizes = [len(island) for island in posterior["states"]]
        weights = np.repeat(posterior["weights"] / sizes, sizes)
        states = [kept[index] for index in rng.permutation(resample(weights, size, rng))]
    if counts.any() and posterior["method"] != "sticks":
        states = sticks_given(chain, np.flatnonzero(counts), np.asarray(states), rng)
    return np.array([chain.walk.histogram(**state, rng=rng) for state in states])


def moment(
    chain: Chain,
    counts: NDArray[np.intp],
    posterior: Plain,
    powers: NDArray[np.intp],
    rng: np.random.Generator,
) -> tuple[float, float]:
    """E ∏ ν_x^powers[x], and its Monte Carlo error."""
    if powers.sum() == 1:
        return float(posterior["mean"] @ powers), float(posterior["mean_error"] @ powers)
    if posterior["method"] == "exact":
        if is_feasible(chain, counts + powers):
            log_evidence = ExactPosterior(chain, counts + powers).log_evidence
            return float(np.exp(log_evidence - posterior["log_evidence"][0])), 0.0
        values = np.prod(draw(chain, counts, posterior, 10 * MOMENT_DRAWS, rng) ** powers, axis=1)
        return float(values.mean()), float(values.std() / np.sqrt(len(values)))
    draws = [
        draw(chain, counts, posterior | {"weights": island}, MOMENT_DRAWS, rng)
        for island in np.eye(len(posterior["weights"]))
    ]
    value, error = pool(
        np.prod(np.array(draws) ** powers, axis=2).mean(axis=1), posterior["weights"]
    )
    return float(value), float(error)
