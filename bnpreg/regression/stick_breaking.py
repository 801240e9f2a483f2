"""Stick-breaking mixtures whose weights depend on x."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Block, Rows
from bnpreg._samplers.completions import CompletingSampler
from bnpreg._samplers.gates.kernel_sticks import KernelSticks
from bnpreg._samplers.gates.link_sticks import CopulaSticks, GeometricSticks, LinkSticks
from bnpreg._samplers.gates.ordered import OrderedGate
from bnpreg._samplers.gates.sticks import StickSampler
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._base.priors import AUTO, POSITIVE, is_auto, is_changed
from bnpreg.regression._dependent import stick_weights
from bnpreg.regression._dependent.completions import CompletingPredictor
from bnpreg.regression._dependent.gate_features import (
    gate_features,
    learn_coordinates,
    learn_predictor,
)
from bnpreg.regression._dependent.regressor import (
    INCLUSION_PRIOR,
    DependentWeightsRegressor,
    sampler_builder,
)
from bnpreg.regression._linear.radial_basis import basis_sources

N_STARTS, START_SWEEPS = 4, 30
MASS = "concentration", "concentration_prior"
LINK = "predictor", "stick_scale", "variable_selection"
# For each kind of weights, the parameters that it reads.
PARAMETERS = {
    "probit": LINK,
    "logit": LINK,
    "geometric": (*LINK, "min_fraction"),
    "copula": ("predictor", *MASS),
    "kernel": ("shared_bandwidth", *MASS),
    "local": ("shared_bandwidth", *MASS),
    "order": MASS,
}


@dataclass(kw_only=True, repr=False, eq=False)
class StickBreakingRegressor(DependentWeightsRegressor):
    r"""A mixture of regressions whose stick-breaking weights depend on x.

    .. math::

        y \mid x \sim \sum_h w_h(x) \, N(\mu_h(x), \sigma_h^2), \qquad
        w_h(x) = V_h(x) \prod_{l < h} (1 - V_l(x))

    Parameters
    ----------
    weights : str, default="probit"
        The form of the fractions V.

        - "probit", "logit": a link function of a `predictor`.
        - "kernel": a Beta(1, M) variable times a Gaussian kernel around a learned location.
        - "local": the same with a kernel that is 1 inside an ellipsoid and 0 outside.
        - "order": Beta(1, M) variables, broken in the order of their locations' distance from x.
        - "geometric": one logistic fraction for all sticks.
        - "copula": Gaussian processes, transformed to be Beta(1, M) at every x.
    atoms : {"linear", "constant", "gp"}, default="linear"
        The form of the means μ; "gp" adds a Gaussian process to each line.
    predictor : {"auto", "linear", "spline", "gp"}, default="auto"
        For probit, logit, geometric and copula weights. "spline" adds a natural cubic spline
        for each continuous column, and "gp" a Gaussian process for each and one for all
        together. "auto" is "gp" for the copula and "spline" otherwise.
    stick_scale : float, optional
        For probit, logit and geometric weights: the prior standard deviation of the
        predictor's coefficients. It is learned unless given.
    variable_selection : bool or "auto", default="auto"
        For probit, logit and geometric weights, where "auto" means True: each stick and each
        atom may leave out any column.
    shared_bandwidth : bool, default=False
        For kernel and local weights: give all sticks the same bandwidths.
    min_fraction : float, default=0.1
        For geometric weights: the least value of the fraction, which bounds the weight that a
        truncation cuts off.
    weight_features, atom_features : array-like, optional
        The columns that weights and atoms depend on, by name, position or mask; all by default.
    concentration : float, optional
        The mass M of kernel, local, order and copula weights. It is learned unless given.
    concentration_prior : (float, float) or "auto", default="auto"
        The shape and rate of the gamma prior of a learned mass; "auto" is (2, 2).
    max_components : int or "auto", default="auto"
        Where the sticks are truncated. "auto" is raised until a short chain stays clear of it.
    shared_variance, coef_mean, coef_mean_variance, coef_scale, coef_df
        The atoms' prior, as for :class:`LDDPRegressor`.
    variance_shape, variance_rate, variance_rate_prior
        Likewise.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    inclusion_probabilities_ : ndarray of shape (n_features,)
        With variable selection, the posterior probability that each column is used at all.
    weight_inclusion_probabilities_, atom_inclusion_probabilities_ : ndarray of shape (n_features,)
        The same for weights and atoms apart.
    max_components_ : int
        The truncation used.
    truncation_error_ : float
        The posterior share of rows that pass every stick. Above 0.05, `fit` warns.
    draws_ : dict of ndarray
        "counts", "coef" and "variance" of each component and the parameters of the weights,
        with leading axes (chain, draw).

    References
    ----------
    Quintana, Müller, Jara and MacEachern (2022). The dependent Dirichlet process and related
    models. *Statistical Science* 37, 24-41. Sections 2.1, 2.3, 3.2, 3.3 and 3.8.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> y = np.where(rng.random(300) < X[:, 0], 2, -2) + 0.2 * rng.normal(size=300)
    >>> model = StickBreakingRegressor(random_state=0).fit(X, y)
    >>> model.predict_quantiles([[0.1, 0.5], [0.9, 0.5]], [0.5]).round()
    array([[-2.],
           [ 2.]])
    >>> model.inclusion_probabilities_.round()
    array([1., 0.])
    """

    weights: str = "probit"
    predictor: str = "auto"
    stick_scale: float | None = None
    variable_selection: bool | str = "auto"
    shared_bandwidth: bool = False
    min_fraction: float = 0.1

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DependentWeightsRegressor._parameter_constraints,
        "weights": [StrOptions(set(PARAMETERS))],
        "predictor": [StrOptions({"auto", "linear", "spline", "gp"})],
        "stick_scale": [POSITIVE, None],
        "variable_selection": [AUTO, "boolean"],
        "shared_bandwidth": ["boolean"],
        "min_fraction": [Interval(Real, 0, 1, closed="left")],
    }

    def _learn_gate(self, design: Plain, data: Training, values: Floats) -> Plain:
        applicable = PARAMETERS[self.weights]
        for name in sorted(set().union(*PARAMETERS.values()) - set(applicable)):
            if is_changed(self, name):
                raise ValueError(f"{name} does not apply when weights={self.weights!r}.")
        layout = design["coordinates"]
        if "predictor" not in applicable:
            return {"weights": self.weights, "gate": layout, "shared": self.shared_bandwidth}

        selects = "variable_selection" in applicable and bool(self.variable_selection)
        kind = self.predictor
        if is_auto(kind):
            kind = "gp" if self.weights == "copula" else "spline"
        if kind == "linear" and not self.standardize:
            source = design["encoding"]["source"]
            layout = learn_coordinates(source, values, data, layout["source"], rescale=False)
        layout = learn_predictor(layout, values, data.n_levels, kind, selects=selects)
        return {
            "weights": self.weights,
            "gate": layout | {"unit_length": self.weights == "copula"},
            "selects": selects,
            "stick_scale": self.stick_scale,
            "min_fraction": self.min_fraction,
        }

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        features = partial(gate_features, design["gate"])
        drivers = {"order": CompletingSampler, "geometric": BestStartSampler}
        driver = drivers.get(design["weights"], StickSampler)
        return sampler_builder(design, data, partial(_gate, design), features, driver)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        weights = stick_weights.weight_function(design["weights"], design["gate"], draws)
        return CompletingPredictor(design, draws, weights)

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        summary = super()._summarize(design, draws)
        return summary | _inclusion(design, draws) if design["selects"] else summary


class BestStartSampler(StickSampler):
    """Starts from the best of a few short runs.

    Geometric weights fall in one order at every x. Which regression comes first is settled in the
    first sweeps, and a chain seldom leaves a poor choice.
    """

    def initialize(self, rng: np.random.Generator) -> None:
        blank, trials = self.get_state(), []
        for _ in range(N_STARTS):
            self.set_state(blank)
            super().initialize(rng)
            self.run(rng, 0, START_SWEEPS, 2 * START_SWEEPS)
            trials.append((self.log_densities().sum(), self.get_state()))
        self.set_state(max(trials, key=lambda trial: trial[0])[1])


def _gate(design: Plain, rows: Rows, features: Floats) -> Block:
    kind, mass, d = design["weights"], design["concentration"], len(features)
    if kind == "order":
        return OrderedGate(rows, features, (2, 2), 2.0, *mass)
    if kind in ("kernel", "local"):
        # A typical kernel reaches a good share of the rows, however many coordinates there are.
        spread, precision_prior = 2.0, (-np.log(8 * d), 1.0)
        if design["shared"]:
            spread, precision_prior = 0.0, (-np.log(4 * d), 2.0)
        shape = "bell" if kind == "kernel" else "ball"
        return KernelSticks(rows, features, shape, 1.0, spread, precision_prior, *mass)
    bounds = design["gate"]["bounds"]
    if kind == "copula":
        return CopulaSticks(rows, features, bounds, *mass)
    priors = design["stick_scale"], (1, 1), INCLUSION_PRIOR if design["selects"] else None
    if kind == "geometric":
        return GeometricSticks(rows, features, bounds, design["min_fraction"], *priors)
    return LinkSticks(rows, features, bounds, kind, *priors)


def _inclusion(design: Plain, draws: Arrays) -> Plain:
    """How often each column acts in a component that holds rows, or in a stick that rows reach."""
    occupied = draws["counts"] > 0
    order = draws["stick_order"]
    in_order = np.take_along_axis(occupied, order, axis=2)
    reached = np.logical_or.accumulate(in_order[..., ::-1], axis=2)[..., ::-1]
    reached = np.take_along_axis(reached, order.argsort(axis=2), axis=2)[..., :-1, None]
    n_columns, source = len(design["encoding"]["n_levels"]), design["encoding"]["source"]

    def by_column(used: Any, owners: Any) -> Any:
        return used.any(axis=2) @ (owners[:, None] == np.arange(n_columns))

    in_weights = by_column(draws["stick_included"] & reached, design["gate"]["block_source"])
    source = source[: design["n_linear"]]
    if design["smooth"]:
        source = np.append(source, basis_sources(design["smooth"]["bases"], source[1:], -1))
    in_atoms = by_column((draws["coef"] != 0) & occupied[..., None], source)
    return {
        "inclusion_probabilities_": (in_weights | in_atoms).mean(axis=(0, 1)),
        "weight_inclusion_probabilities_": in_weights.mean(axis=(0, 1)),
        "atom_inclusion_probabilities_": in_atoms.mean(axis=(0, 1)),
    }
