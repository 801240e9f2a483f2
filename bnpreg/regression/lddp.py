"""The linear dependent Dirichlet process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Block, BlockedSampler, Expert, Rows
from bnpreg._samplers.experts.vector_linear import VectorLinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.gates.pitman_yor import PitmanYorGate
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._base.importances import ImportancesFromRelevance
from bnpreg.regression._base.piloted import Builder, has_pilot, piloted
from bnpreg.regression._base.priors import CONCENTRATION_CONSTRAINTS, fixed_or_gamma
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._base.run_length import affordable_run
from bnpreg.regression._base.vector_rows import vector_rows_builder
from bnpreg.regression._linear.atoms import (
    LINEAR_ATOM_CONSTRAINTS,
    Atoms,
    LinearAtomPriors,
    expert_builder,
    random_bands,
    residuals,
)
from bnpreg.regression._linear.features import feature_names, features, learn_encoding
from bnpreg.regression._linear.vector_atoms import VectorAtoms, vector_atom_prior


@dataclass(kw_only=True, repr=False, eq=False)
class LDDPRegressor(LinearAtomPriors, ImportancesFromRelevance, MixtureRegressor):
    r"""A Dirichlet process mixture of linear regressions.

    .. math::

        y \mid x \sim \sum_h w_h \, N(\beta_h^\top x, \sigma_h^2), \qquad
        \beta_h \sim N(m, S), \qquad \sigma_h^{-2} \sim \mathrm{Gamma}(a, b)

    The weights do not depend on x, so the mean is linear while the shape of the density is
    free. With categorical columns this is the ANOVA or ANCOVA DDP. Missing cells are
    integrated out under a Gaussian working model for x. If y has several columns, each
    component has a line for each, and a full covariance matrix.

    Priors on coefficients take one number, or one for each of `term_names_`. They refer to
    standardised data unless `standardize` is False, and "auto" scales them to the data.

    Parameters
    ----------
    concentration : float, optional
        The mass of the process. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (2, 2).
    discount : float, default=0
        Above 0 the weights are Pitman-Yor, which expects more small components.
    max_components : int, default=50
        The most components in a draw. Only those in use cost time.
    atoms : {"linear", "gp"}, default="linear"
        "gp" adds a Gaussian process to each line, through a finite basis whose functions
        count as terms. That gives the general single-weights DDP.
    shared_variance : bool, default=False
        Give all components one variance.
    coef_mean : float, array-like or "auto", default="auto"
        The prior mean of m.
    coef_mean_variance : float, array-like, "auto" or None, default="auto"
        The prior variances of m. None fixes m at `coef_mean`.
    coef_scale : float, array-like or "auto", default="auto"
        The diagonal of the scale of the inverse Wishart prior of S.
    coef_df : float, "auto" or None, default="auto"
        Its degrees of freedom; "auto" is the number of terms plus 2, so that the scale is the
        mean. None fixes S at the scale.
    variance_shape : float, default=2
        The shape a.
    variance_rate : float, optional
        The rate b. It is learned unless given.
    variance_rate_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned b.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    term_names_ : ndarray of shape (n_terms,)
        The intercept, numeric columns and levels. A category of two levels is one term,
        coded -1/2 and 1/2.
    mean_coef_ : ndarray of shape (n_chains, n_draws, n_terms)
        Draws of the coefficients of the mixture's mean, on the scale of the priors. Several
        responses add an axis before the last.
    relevance_ : ndarray of shape (n_features,)
        How far each column moves a component's mean, as a root mean square over rows,
        components and draws, on the scale of the priors.
    draws_ : dict of ndarray
        "weights", "coef" and "variance" of each component, and "concentration", "coef_mean"
        (m) and "variance_rate" (b), with leading axes (chain, draw). Several responses have
        "covariance" in place of "variance".

    References
    ----------
    Quintana, Müller, Jara and MacEachern (2022). The dependent Dirichlet process and related
    models. *Statistical Science* 37, 24-41. Equations 5, 6 and 25.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 1))
    >>> y = rng.choice([-2, 2], 300) * X[:, 0] + 0.1 * rng.normal(size=300)
    >>> model = LDDPRegressor(random_state=0).fit(X, y)
    >>> model.predict_quantiles([[1.0]], [0.25, 0.75]).round()
    array([[-2.,  2.]])
    """

    concentration: float | None = None
    concentration_prior: Any = "auto"
    discount: float = 0.0
    max_components: int = 50

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **LINEAR_ATOM_CONSTRAINTS,
        **CONCENTRATION_CONSTRAINTS,
        "discount": [Interval(Real, 0, 1, closed="left")],
        "max_components": [Interval(Integral, 1, 10_000, closed="both")],
    }

    def _takes_vectors(self) -> bool:
        return True

    def _run_lengths(self, data: Training) -> dict[str, int]:
        n_terms = 1 + np.maximum(data.n_levels, 1).sum()
        n_coefficients = n_terms * data.y[0].size
        lengths = affordable_run(len(data.y) * (30 + n_coefficients) + n_coefficients**3 / 2)
        return lengths | {"n_warmup": 100} if has_pilot(data) else lengths

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        encoding = learn_encoding(data, atoms=self.atoms)
        terms = features(encoding, data.X)
        return {
            "encoding": encoding,
            "term_names": feature_names(encoding, data),
            "term_covariance": np.atleast_2d(np.cov(terms.values[:20_000].T, bias=True)),
            "atoms": self._atom_prior(terms, data.y)
            if data.y.ndim == 1
            else vector_atom_prior(self, terms, data.y),
            "concentration": fixed_or_gamma(self, "concentration", (2, 2)),
            "discount": self.discount,
            "n_components": self.max_components,
        }

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        return piloted(partial(_builder, design), data)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        used = np.flatnonzero(draws["weights"].any(axis=(0, 1)))[-1] + 1
        noise = "variance" if "variance" in draws else "covariance"
        draws = {name: draws[name][:, :, :used] for name in ("weights", "coef", noise)}
        atoms = Atoms(draws) if noise == "variance" else VectorAtoms(draws)
        weights = draws["weights"].reshape(1, -1, used)
        return partial(_components, design["encoding"], weights, atoms)

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        coef = draws["coef"]
        weights = draws["weights"][..., : coef.shape[2]]
        source, n_columns = design["encoding"]["source"], len(design["encoding"]["n_levels"])
        used = weights > 0
        atoms = coef[used].reshape(used.sum(), -1, len(source))
        lines = (atoms * np.sqrt(weights[used])[:, None, None]).reshape(-1, len(source))
        products = lines.T @ lines / (weights.sum() * atoms.shape[1])
        squares = np.sum(products * design["term_covariance"] * (source[:, None] == source), axis=1)
        return {
            "term_names_": np.array(design["term_names"], dtype=object),
            "mean_coef_": np.einsum("cdk,cdk...->cd...", weights, coef),
            "relevance_": np.sqrt(np.bincount(source[1:], squares[1:]).clip(0)[:n_columns]),
        }


def _builder(design: Plain, data: Training) -> Builder:
    size = design["n_components"]
    terms = features(design["encoding"], data.X)
    mass, mass_prior = design["concentration"]
    make_gate: Callable[[], Block] = partial(DirichletProcessGate, size, mass, mass_prior)
    if design["discount"]:
        make_gate = partial(PitmanYorGate, size, mass, mass_prior, design["discount"])
    start = partial(random_bands, residuals(terms, data.y), terms.values.shape[1], size)
    if data.y.ndim == 1:
        make_rows = partial(Rows, size, data.y, data.lower, data.upper)
        make_expert = expert_builder(size, terms, design["atoms"])
        return partial(_sampler, make_rows, make_gate, make_expert, start)
    make_expert = expert_builder(size, terms, design["atoms"], VectorLinearExpert)
    return partial(_sampler, vector_rows_builder(size, data), make_gate, make_expert, start)


def _sampler(
    make_rows: Callable[[], Rows],
    make_gate: Callable[[], Block],
    make_expert: Callable[[], Expert],
    start: Callable[[np.random.Generator], Ints],
    chain: int,
) -> BlockedSampler:
    return BlockedSampler(make_rows(), [make_gate(), make_expert()], start)


def _components(
    encoding: Plain, weights: Floats, atoms: Atoms | VectorAtoms, X: Floats
) -> Components:
    return weights, *atoms(features(encoding, X))
