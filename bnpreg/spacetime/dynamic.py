"""Densities that evolve in time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bnpreg._inputs import Training
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Components, Floats, Plain
from bnpreg.regression._base.priors import CONCENTRATION_CONSTRAINTS, POSITIVE, fixed_or_gamma
from bnpreg.regression._base.regressor import MixtureRegressor
from bnpreg.regression._linear.atoms import LINEAR_ATOM_CONSTRAINTS, LinearAtomPriors
from bnpreg.regression._linear.features import Features, feature_names, features, learn_encoding
from bnpreg.spacetime._dynamic_sampler import sampler_builder
from bnpreg.spacetime._evolution import DynamicComponents, basis
from bnpreg.spacetime._time_column import exact_times, numeric_times, time_position
from bnpreg.spacetime._times import read_span

MAX_STATE_CELLS = 200_000  # times × coordinates, which every component of every draw stores
MAX_WAVES = 50
# The medians of learned rates, per span of the training times, and the sds of their logarithms.
ATOM_RATES = {"level_variance": 1.0, "trend_variance": 1.0, "seasonal_variance": 0.1}
LOG_RATE_SD = 3.0
JUMP_RATE, LOG_JUMP_RATE_SD = 2.0, 1.5

_RATE = [Interval(Real, 0, None, closed="left"), None]


@dataclass(kw_only=True, repr=False, eq=False)
class DynamicDDPRegressor(LinearAtomPriors, MixtureRegressor):
    r"""A mixture of regressions whose atoms or weights evolve in time.

    .. math::

        y \mid x, t \sim \sum_h w_h(t) \, N(\beta_h^\top x + f_h(t), \sigma_h^2)

    Each :math:`f_h` is a dynamic linear model with level, trend and seasonal parts, or each
    stick of the weights is a Markov chain. Times may be uneven, repeated, unsorted or missing.
    Predicting at past times smooths, and at later times forecasts.

    Parameters
    ----------
    time : str or int, default=0
        The name or position of the column of X that holds times: numbers, dates or durations.
        For the last two, the unit of time in other parameters is the day.
    evolve : {"atoms", "weights", "both"}, default="atoms"
        What changes. Atoms suit modes that move, and weights suit modes that wax and wane.
    trend : bool, default=True
        Give moving atoms a slope, which itself drifts.
    seasonal_period : float, timedelta or a sequence of them, optional
        The lengths of cycles in the atoms.
    n_harmonics : int, default=2
        The number of sine waves in each cycle.
    level_variance, trend_variance, seasonal_variance : float, optional
        The variance that each part gains in unit time, over the atom's noise variance. Each is
        learned unless given; 0 makes the part fixed.
    jump_rate : float, optional
        How often each stick is redrawn in unit time. It is learned unless given.
    concentration, concentration_prior, max_components
        As in `LDDPRegressor`, with at most 30 components by default.
    atoms, shared_variance, coef_mean, coef_mean_variance, coef_scale, coef_df
        As in `LDDPRegressor`, for the terms in `term_names_`.
    variance_shape, variance_rate, variance_rate_prior
        As in `LDDPRegressor`.
    n_chains, n_warmup, n_draws, thin, n_jobs, random_state, verbose, warm_start
        How the posterior is sampled, as for every regressor.
    categorical_features, y_bounds, y_transform, resolution, standardize
        How the data are read, as for every regressor.

    Attributes
    ----------
    times_ : ndarray of shape (n_times,)
        The distinct training times, in order. Dates are days since 1970.
    term_names_ : ndarray of shape (n_terms,)
        The intercept, the other columns' terms, and the fixed trend and waves.
    draws_ : dict of ndarray
        With leading axes (chain, draw): "coef", "variance" and "concentration"; for moving
        atoms, "states" (time, component, coordinate) and the three rates of "evolution"; and
        either "weights", or "sticks" (time, component) and "jump_rate". Their unit of time is
        the span of `times_`.

    References
    ----------
    Rodríguez and ter Horst (2008). Bayesian dynamic density estimation. *Bayesian Analysis* 3.

    Gutiérrez, Mena and Ruggiero (2016). A time dependent Bayesian nonparametric model for air
    quality analysis. *Computational Statistics & Data Analysis* 95.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> t = np.repeat(np.arange(10), 40)
    >>> y = rng.choice([-1, 1], 400) * t + 0.3 * rng.normal(size=400)
    >>> model = DynamicDDPRegressor(random_state=0).fit(t[:, None], y)
    >>> model.predict_quantiles([[11]], [0.25, 0.75]).round()
    array([[-11.,  11.]])
    """

    time: str | int = 0
    evolve: str = "atoms"
    trend: bool = True
    seasonal_period: Any = None
    n_harmonics: int = 2
    level_variance: float | None = None
    trend_variance: float | None = None
    seasonal_variance: float | None = None
    jump_rate: float | None = None
    concentration: float | None = None
    concentration_prior: Any = "auto"
    max_components: int = 30

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MixtureRegressor._parameter_constraints,
        **LINEAR_ATOM_CONSTRAINTS,
        **CONCENTRATION_CONSTRAINTS,
        "time": [str, Integral],
        "evolve": [StrOptions({"atoms", "weights", "both"})],
        "trend": ["boolean"],
        "seasonal_period": [POSITIVE, timedelta, np.timedelta64, "array-like", None],
        "n_harmonics": [Interval(Integral, 1, MAX_WAVES, closed="both")],
        "level_variance": _RATE,
        "trend_variance": _RATE,
        "seasonal_variance": _RATE,
        "jump_rate": [POSITIVE, None],
        "max_components": [Interval(Integral, 1, 1_000, closed="both")],
    }

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Plain, Training, Floats]:
        X, kind = numeric_times(X, self.time)
        self._periods(kind)
        encoding, data, weights = super()._read(X, y, sample_weight)
        column = time_position(self.time, data.names)
        if encoding["table"]["levels"][column] is not None:
            raise ValueError(
                f"The time column {data.names[column]!r} must hold numbers or dates, not labels."
            )
        data.X[:, column] = exact_times(X, column)[weights > 0]
        if np.isnan(data.X[:, column]).all():
            raise ValueError(f"The time column {data.names[column]!r} has no values.")
        return encoding | {"time": {"column": column, "kind": kind}}, data, weights

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self, "draws_")
        column, fitted_kind = self._encoding["time"]["column"], self._encoding["time"]["kind"]
        X, kind = numeric_times(X, column)
        encoded = super()._encode(X)
        encoded[:, column] = exact_times(X, column)
        if kind != fitted_kind and not np.isnan(encoded[:, column]).all():
            name = self._encoding["table"]["names"][column]
            raise ValueError(f"The time column {name!r} held {fitted_kind} in fit, not {kind}.")
        return encoded

    def _periods(self, kind: str) -> Floats:
        given = self.seasonal_period
        periods = [] if given is None else list(given) if np.ndim(given) else [given]
        return np.array([read_span(period, kind, "seasonal_period") for period in periods])

    def _check_what_applies(self) -> None:
        moves = self.evolve != "weights"
        seasonal = self.seasonal_period is not None
        for name, applies, needs in [
            ("trend", moves, "atoms that evolve"),
            ("seasonal_period", moves, "atoms that evolve"),
            ("level_variance", moves, "atoms that evolve"),
            ("trend_variance", moves and self.trend, "atoms with a trend"),
            ("seasonal_variance", seasonal, "a seasonal_period"),
            ("n_harmonics", seasonal, "a seasonal_period"),
            ("jump_rate", self.evolve != "atoms", "weights that evolve"),
        ]:
            value, default = getattr(self, name), getattr(DynamicDDPRegressor, name)
            if not applies and not np.array_equal(value, default):
                raise ValueError(f"{name} does not apply without {needs}.")

    def _learn_design(self, data: Training, rng: np.random.Generator) -> Plain:
        self._check_what_applies()
        column = time_position(self.time, data.names)
        given = np.unique(data.X[~np.isnan(data.X[:, column]), column])
        span = float(np.ptp(given)) or 1.0
        dynamics = self._dynamics(np.unique((given - given[0]) / span), span)
        size = dynamics["basis"].shape[1]
        if len(given) * size > MAX_STATE_CELLS:
            raise ValueError(
                f"Column {data.names[column]!r} has {len(given)} distinct times, and this model "
                f"takes at most {MAX_STATE_CELLS // size}. Round the times."
            )
        others = np.delete(np.arange(len(data.names)), column).tolist()
        encoding = learn_encoding(data, others, self.atoms)
        names = ["trend"] * dynamics["has_trend"]
        names += [f"{f}{j}" for j in range(len(dynamics["frequencies"])) for f in ("cos", "sin")]
        # Terms in time get priors for their full range: a wave may hardly vary at these times.
        stand_in = np.arange(len(data.y))[:, None] % 2 - 0.5 * (np.array(names) != "trend")
        static = features(encoding, data.X)
        terms = Features(np.hstack([static.values, stand_in]), smooth=static.smooth)
        return {
            "column": column,
            "given_times": given,
            "span": span,
            "dynamics": dynamics,
            "evolve": self.evolve,
            "jump_rate": (JUMP_RATE, LOG_JUMP_RATE_SD)
            if self.jump_rate is None
            else (self.jump_rate * span, 0.0),
            "encoding": encoding,
            "term_names": feature_names(encoding, data) + names,
            "atoms": self._atom_prior(terms, data.y),
            "concentration": fixed_or_gamma(self, "concentration", (2, 2)),
            "n_components": self.max_components,
        }

    def _dynamics(self, times: Floats, span: float) -> Plain:
        """What `DynamicLinearExpert` takes, with time running from 0 to 1."""
        cycles = np.outer(span / self._periods("dates"), np.arange(1, self.n_harmonics + 1))
        if cycles.size > MAX_WAVES:
            raise ValueError(f"n_harmonics times the number of periods may be at most {MAX_WAVES}.")
        has_trend = bool(self.trend) and self.evolve != "weights"
        rates, sds = np.zeros((2, 3))
        parts = zip(ATOM_RATES.items(), [True, has_trend, cycles.size], [1, 3, 1], strict=True)
        for j, ((name, median), present, power) in enumerate(parts):
            if (rate := getattr(self, name)) is not None:
                rates[j] = rate * span**power
            elif present:
                rates[j], sds[j] = median, LOG_RATE_SD
        dynamics = {"has_trend": has_trend, "frequencies": 2 * np.pi * cycles.ravel()}
        return dynamics | {
            "times": times,
            "basis": basis(dynamics, times),
            "rates": rates,
            "log_rate_sds": sds,
        }

    @staticmethod
    def _sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
        return sampler_builder(design, data)

    @staticmethod
    def _predictor(design: Plain, draws: Arrays) -> Callable[[Floats], Components]:
        return DynamicComponents(design, draws)

    def _summarize(self, design: Plain, draws: Arrays) -> Plain:
        names = np.array(design["term_names"], dtype=object)
        return {"times_": design["given_times"], "term_names_": names}
