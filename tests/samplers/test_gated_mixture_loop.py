import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from bnpreg._samplers import loops


@pytest.mark.parametrize(("K", "d", "n_terms"), [(4, 1, 0), (12, 7, 3)])
def test_components_match_numpy(rng, variant, K, d, n_terms):
    n_draws, n_lines, n_knots = 5, 9, 6
    source = rng.integers(n_lines, size=(n_draws, 4))
    G, E = rng.normal(size=(n_lines, d)), rng.normal(size=(n_lines, d + 2))
    positions = rng.uniform(0, n_knots - 1, (n_lines, n_terms))
    gate, expert = 30 * rng.normal(size=(n_draws, d, K)), rng.normal(size=(n_draws, d + 2, K))
    knots = rng.normal(size=(n_draws, n_terms, n_knots))
    noise, sds = rng.normal(size=(n_draws, d - 1)), rng.random((n_draws, K))

    weights, means, spreads = loops.load("gated_mixture").components(
        source, G, E, positions, gate, expert, knots, noise, sds
    )
    for (s, i), line in np.ndenumerate(source):
        terms = zip(positions[line], knots[s], strict=True)
        offset = sum(np.interp(t, np.arange(n_knots), values) for t, values in terms)
        assert_allclose(weights[i, s], softmax(G[line] @ gate[s]), atol=1e-12)
        assert_allclose(means[i, s], E[line] @ expert[s] + offset, atol=1e-12)
        assert_allclose(spreads[i, s], sds[s] * np.exp(-G[line, 1:] @ noise[s] / 2))
