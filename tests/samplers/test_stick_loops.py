"""The loops of the dependent gates against NumPy, for each instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bnpreg._samplers import loops

FRACTIONS = {
    "logit": lambda t, c: c + (1 - c) * special.expit(t),
    "probit": lambda t, c: special.ndtr(t),
    "copula": lambda t, c: -np.expm1(special.log_ndtr(-t) / c),
    "bell": lambda t, c: c * np.exp(-t),
    "ball": lambda t, c: c * (t < 1),
}


@pytest.mark.parametrize("shape", FRACTIONS)
def test_fractions_and_their_slopes(shape, variant, rng):
    smooth, fraction = shape in ("logit", "probit", "copula"), FRACTIONS[shape]
    t = rng.uniform(-6 * smooth, 6, 96)
    v, rest, slope = loops.load("sticks").evaluate_fractions(list(FRACTIONS).index(shape), 0.3, t)
    assert_allclose(v, fraction(t, 0.3), rtol=1e-6, atol=1e-12)
    assert_allclose(v + rest, 1)
    if smooth:
        assert_allclose(
            slope, (fraction(t + 1e-5, 0.3) - fraction(t - 1e-5, 0.3)) / 2e-5, atol=1e-7
        )


def test_probit_tails_keep_their_digits(variant):
    t = np.linspace(0, 20, 64)
    rest = loops.load("sticks").evaluate_fractions(1, 0, t)[1]
    assert_allclose(rest, stats.norm.sf(t), rtol=1e-7)


@pytest.mark.parametrize("n", [32, 544, 1120])
def test_information(n, variant, rng):
    columns, score = rng.normal(size=(5, n)), rng.normal(size=n)
    gradient, gram = loops.load("sticks").evaluate_information(columns, score)
    assert_allclose(gradient, columns @ score)
    assert_allclose(gram, np.tril((columns * score**2) @ columns.T))


@pytest.mark.parametrize("n", [1, 31, 64, 50_003])
def test_log_product_neither_overflows_nor_underflows(n, variant, rng):
    for values in np.exp(rng.uniform([[-400], [-1], [200]], [[-300], [1], [230]], (3, n))):
        found = loops.load("sticks").evaluate_log_product(values)
        assert_allclose(found, np.log(values).sum(), rtol=1e-11)
