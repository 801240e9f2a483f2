"""A posterior as plain data: computing it by the cheapest method, and reading from it."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bnpreg._typing import Floats, Ints, Plain
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._exact import ExactPosterior, exact_cost, is_feasible
from bnpreg.histogram._islands import Islands, island_weights, pool, resample, total_variation_error
from bnpreg.histogram._particles import particle_cost, sample_particles, sticks_given, table_cost
from bnpreg.histogram._sticks import sample_sticks, sweep_cost

# Work is counted in nominal nanoseconds, never by the clock, so that a seed fixes the result.
BUDGET = 3.5e9
PILOT = 0.1
TOLERANCE = 0.002
MAX_DRAWN_STICKS = 1e10
MAX_DRAWN_ORDERING = 5000  # beyond this, time and memory per draw favour the stick sampler
MOMENT_DRAWS = 400


def dirichlet_log_moment(weights: Any, powers: Ints) -> float:
    total = weights.sum()
    rising = gammaln(weights + powers) - gammaln(weights)
    return float(rising.sum() - gammaln(total + powers.sum()) + gammaln(total))


def cheapest_method(chain: Chain, counts: Ints, budget: float) -> str:
    n = int(counts.sum())
    tables = 2 * table_cost(chain, n, int(np.count_nonzero(counts)))
    if is_feasible(chain, counts) and exact_cost(chain, counts) <= budget / 3:
        return "exact"
    if chain.dirichlet_weights.size:
        return "conjugate"
    particle, sweep = particle_cost(n), sweep_cost(chain, counts)
    if tables < 0.7 * budget:
        # Particles weigh the modes better, so one is worth several sweeps.
        return "particles" if particle < max(budget / 2000, 8 * sweep) else "sticks"
    return "particles" if tables + 100 * particle < 100 * sweep else "sticks"


def sample(
    chain: Chain, counts: Ints, method: str, effort: float, rng: np.random.Generator
) -> Islands:
    """Run a sampler, with a fraction of the budget if that is precise enough."""
    run = sample_particles if method == "particles" else sample_sticks
    budget, n = effort * BUDGET, int(counts.sum())
    tables = table_cost(chain, n, int(np.count_nonzero(counts)))
    if tables + 1000 * particle_cost(n) < PILOT * budget:
        islands = run(chain, counts, PILOT * budget, rng)
        if total_variation_error(islands.mean(n)[1]) < TOLERANCE / np.sqrt(effort):
            return islands
        budget *= 1 - PILOT
    return run(chain, counts, budget, rng)


def compute(
    chain: Chain, counts: Ints, method: str, effort: float, rng: np.random.Generator
) -> Plain:
    if not counts.any():
        method = "exact"
    elif method == "auto":
        method = cheapest_method(chain, counts, effort * BUDGET)
    if method == "conjugate":
        weights = chain.dirichlet_weights
        return {
            "method": method,
            "mean": (weights + counts) / np.sum(weights + counts),
            "mean_error": np.zeros(chain.n_bins),
            "log_evidence": (dirichlet_log_moment(weights, counts), 0.0),
        }
    if method == "exact":
        exact = ExactPosterior(chain, counts)
        return {
            "method": method,
            "mean": exact.mean(),
            "mean_error": np.zeros(chain.n_bins),
            "log_evidence": (exact.log_evidence, 0.0),
        }
    islands = sample(chain, counts, method, effort, rng)
    mean, error = islands.mean(int(counts.sum()))
    return {
        "method": method,
        "mean": mean,
        "mean_error": error,
        "log_evidence": islands.log_evidence(),
        "weights": island_weights(islands.log_evidences),
        "states": islands.states,
        "shares": islands.shares,
    }


def draw(
    chain: Chain, counts: Ints, posterior: Plain, size: int, rng: np.random.Generator
) -> Floats:
    """Histograms from the posterior, of shape (size, n_bins)."""
    if posterior.get("method") == "conjugate":
        return rng.dirichlet(chain.dirichlet_weights + counts, size)
    if 30 * chain.theta * size > MAX_DRAWN_STICKS:
        raise ValueError(
            f"The generator is too strong for {size:,} draws: their number times its largest exit "
            f"rate, {chain.theta:.3g}, can be at most {MAX_DRAWN_STICKS / 30:.1e}."
        )
    if counts.sum() > MAX_DRAWN_ORDERING and posterior["method"] == "exact":
        posterior = compute(chain, counts, "sticks", 1.0, rng)
    states: Any
    if not counts.any():
        states = [{"labels": np.empty(0, np.intc), "counts": np.empty(0, np.intp)}] * size
    elif posterior["method"] == "exact":
        states = ExactPosterior(chain, counts).lattice.sample(size, rng)
    else:
        kept = [state for island in posterior["states"] for state in island]
        weights = np.concatenate(list(map(np.multiply, posterior["weights"], posterior["shares"])))
        states = [kept[index] for index in rng.permutation(resample(weights, size, rng))]
    if counts.any() and posterior["method"] != "sticks":
        states = sticks_given(chain, np.flatnonzero(counts), np.asarray(states), rng)
    return np.array([chain.walk.histogram(**state, rng=rng) for state in states])


def moment(
    chain: Chain,
    counts: Ints,
    posterior: Plain,
    powers: Ints,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """E ∏ ν_x^powers[x], and its Monte Carlo error."""
    if powers.sum() == 1:
        return float(posterior["mean"] @ powers), float(posterior["mean_error"] @ powers)
    if posterior["method"] == "conjugate":
        return float(np.exp(dirichlet_log_moment(chain.dirichlet_weights + counts, powers))), 0.0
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
